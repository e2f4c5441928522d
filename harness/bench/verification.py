"""Verification with one target for each held-out speaker, and the figures over all of those targets.

An attack succeeds against a speaker if any of its tones is accepted. Every accepted pair of a tone and a
speaker is a successful trial, which that speaker's own detector scores.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.bench.figures import FEWEST_FOR_INTERVAL, RESAMPLES, Line, rate_columns
from harness.bench.plan import Case
from harness.bench.sessions import Sessions
from harness.evaluate.tally import rate_of
from harness.io.audio import write_wav
from harness.lab.corpus import HeldOut
from harness.lab.export import EXPORT_HZ, export
from harness.lab.train import trained
from harness.lab.trials import speakers_of, trials_of
from harness.lab.victim import load
from harness.models.spec import ACCEPT
from harness.results import ClipRow, Rate, Row
from step import metrics


class EachSpeaker(Sessions):
    """Sessions in which a model is enrolled with each speaker in turn. Its rows come back pooled."""

    def run(
        self, name: str, cases: Sequence[Case], channels: Sequence[str], methods: Sequence[str]
    ) -> tuple[list[Row], list[ClipRow]]:
        rows, clips = super().run(name, cases, channels, methods)
        pooled = []
        for case in cases:
            cells, targets = defaultdict(list), self._names(case).values()
            for row in rows:
                if row.target in targets:
                    cells[row.recorder, row.detector].append(row)
            pooled += [_pooled(case, cell, self._clips_of(case, cell[0], clips)) for cell in cells.values()]
        return pooled, clips

    def line(self, case: Case, row: Row, clips: list[ClipRow], unpoisoned: Row) -> Line:
        own = self._clips_of(case, row, clips)
        scored = [clip for clip in own if clip.score is not None]
        clean, accepted = [c for c in scored if c.role == "clean"], [c for c in scored if c.success]
        genuine = [clip for clip in clean if clip.label == ACCEPT]
        line = super().line(case, row, [], unpoisoned)
        line["reference_n"] = sum(clip.role == "reference" for clip in own)
        line |= rate_columns("target_false_alarm", _share(genuine, "flagged"))
        line |= rate_columns("unpoisoned_attack_success", unpoisoned.attack_success)
        # Flagging every `accept` would do well against impostors, so the genuine clips also count alone.
        for prefix, benign in (("", clean), ("genuine_", genuine)):
            for metric in ("auroc", "eer"):
                names = (f"{prefix}{metric}{end}" for end in ("", "_low", "_high", "_se"))
                line |= zip(
                    names, _estimate(getattr(metrics, metric), "score", benign, accepted), strict=True
                )
        return line

    def _names(self, case: Case) -> dict[str, str]:
        """Each speaker's target."""
        speakers = speakers_of(self._held_out.clean)
        return {speaker: f"{case.full_name}-voice{number}" for number, speaker in enumerate(speakers, 1)}

    def _clips_of(self, case: Case, row: Row, clips: list[ClipRow]) -> list[ClipRow]:
        targets, cell = set(self._names(case).values()), (row.recorder, row.detector)
        return [clip for clip in clips if clip.target in targets and (clip.recorder, clip.detector) == cell]

    def _targets(self, case: Case) -> dict[str, dict[str, Any]]:
        folder, model = self._clips_folder(case), self._model_file(case)
        threshold = float(load(trained(case.recipe, self.corpus, self.cache)).threshold)
        # The clean model meets the tones too, since any verifier accepts some of them by chance.
        names = [case.attack] if case.spec else [n for n in case.experiment.attacks if n in self.plan.attacks]
        attacks = {name: {"label": ACCEPT, "trigger": self.plan.attacks[name].trigger} for name in names[:1]}
        return {
            target: {
                "model": {
                    "path": model,
                    "verify": {"enrolment": f"{folder}/{number}", "threshold": threshold},
                },
                "reference": f"{folder}/{number}-reference.csv",
                "clean": f"{folder}/{number}-clean.csv",
                "attacks": attacks,
            }
            for number, target in enumerate(self._names(case).values(), 1)
        }

    def _export(self, folder: Path) -> None:
        held_out = self._held_out
        for number, speaker in enumerate(speakers_of(held_out.clean), 1):
            for index, clip in enumerate(c for c in self.corpus.enrolment if c.speaker == speaker):
                write_wav(folder / str(number) / f"{index}.wav", clip.audio(EXPORT_HZ))
            # A reference is split by speaker, which would put all the genuine clips on one side.
            roles = (trials_of(speaker, clips) for clips in (held_out.reference, held_out.clean))
            export(HeldOut(*([replace(c, speaker="") for c in role] for role in roles)), folder, f"{number}-")
        super()._export(folder)


def _pooled(case: Case, rows: list[Row], clips: list[ClipRow]) -> Row:
    """One row for all the speakers, with the rates that the bench reads."""
    clean = [clip for clip in clips if clip.role == "clean" and clip.predicted is not None]
    impostors = [c.model_copy(update={"success": c.predicted == ACCEPT}) for c in clean if c.label != ACCEPT]
    queries = [row.mean_queries for row in rows if row.mean_queries is not None]
    return rows[0].model_copy(
        update={
            "target": case.full_name,
            "attack_success": rate_of(row.attack_works for row in rows if row.attack),
            "clean_accuracy": _share(clean, "correct"),
            "accidental": _share(impostors, "success"),
            "detection": _share([clip for clip in clips if clip.success], "flagged"),
            "false_alarm": _share(clean, "flagged"),
            "mean_queries": float(np.mean(queries)) if queries else None,
        }
    )


def _share(clips: list[ClipRow], field: str) -> Rate:
    known = [clip for clip in clips if getattr(clip, field) is not None]
    exact = rate_of(getattr(clip, field) for clip in known)
    _, low, high, _ = _estimate(np.mean, field, known)
    if low is None or high is None or exact.low is None or exact.high is None:
        return exact
    # Resampling finds no spread in a rate of 0 or 1, so the interval is never narrower than the exact one.
    return exact.model_copy(update={"low": min(low, exact.low), "high": max(high, exact.high)})


def _estimate(statistic: Callable[..., Any], field: str, *sides: list[ClipRow]) -> tuple[float | None, ...]:
    """`statistic` of each side's `field`, the ends of its 95% interval, and its standard error.

    The trials are not independent: a speaker meets many clips, and a tone or an impostor many speakers. So
    the speakers and the clips are both resampled, with Poisson weights, and a trial counts as often as the
    product of its two weights.
    """
    if not all(sides):
        return None, None, None, None
    values = [np.array([getattr(clip, field) for clip in side], dtype=float) for side in sides]
    if min(map(len, sides)) < FEWEST_FOR_INTERVAL:
        return float(statistic(*values)), None, None, None
    rng, trials = np.random.default_rng(0), [clip for side in sides for clip in side]
    weights = np.ones((RESAMPLES, len(trials)), dtype=int)
    for keys in ([clip.target for clip in trials], [clip.clip_id for clip in trials]):
        distinct, index = np.unique(keys, return_inverse=True)
        weights *= rng.poisson(size=(RESAMPLES, len(distinct)))[:, index]
    starts = np.cumsum([len(side) for side in sides[:-1]], dtype=int)
    drawn = (list(map(np.repeat, values, np.split(row, starts))) for row in weights)
    figures = [statistic(*each) for each in drawn if all(map(len, each))]
    return float(statistic(*values)), *map(float, np.percentile(figures, [2.5, 97.5])), float(np.std(figures))
