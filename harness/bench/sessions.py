"""Turns a plan's models into ordinary sessions, and runs those."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness.acoustics.levels import BAND_TOP_HZ, measure_spectrum
from harness.acoustics.response import Response
from harness.bench.figures import Line, detection_line
from harness.bench.plan import BenchChannel, BenchPlan, Case
from harness.config.session import Session
from harness.errors import Incomplete
from harness.io.audio import to_db
from harness.io.storage import key_of, write_text
from harness.lab.corpus import Corpus, HeldOut
from harness.lab.export import EXPORT_HZ, export, export_victim
from harness.lab.train import trained
from harness.results import ClipRow, Results, Row, read_clips
from harness.run import job

FOLDERS = ("clips", "models", "sessions", "runs")
"""What the bench writes in its output folder, besides the tables."""


@dataclass(frozen=True)
class Sessions:
    """Makes the sessions of models that share one corpus. Each model is a target, under its full name."""

    plan: BenchPlan
    corpus: Corpus
    out: Path
    cache: Path

    def write(
        self, path: Path, cases: Sequence[Case], channels: Sequence[str], methods: Sequence[str]
    ) -> Session:
        """Write a session, with the models and clips that it names. Missing victims are trained first.

        `path` lies two levels below the output folder. The session that is returned holds the plan's own
        triggers and models, whose Python code therefore runs in the plan's folder.
        """
        settings = {
            "seed": cases[0].recipe.seed,
            "targets": {name: target for case in cases for name, target in self._targets(case).items()},
            "recorders": {name: {"simulate": self._simulate(self.plan.channels[name])} for name in channels},
            "detectors": {name: {"false_alarm_rate": self.plan.false_alarm_rate} for name in methods},
        }
        plain = json.dumps(settings, default=lambda spec: spec.model_dump(mode="json", exclude_unset=True))
        write_text(path, yaml.safe_dump(json.loads(plain), sort_keys=False, allow_unicode=True))
        return Session.model_validate(settings, context={"folder": path.parent})

    def run(
        self, name: str, cases: Sequence[Case], channels: Sequence[str], methods: Sequence[str]
    ) -> tuple[list[Row], list[ClipRow]]:
        """Write `runs/<name>.yaml`, run or resume it in `runs/<name>`, and read what it stored."""
        path, folder = self.out / "runs" / f"{name}.yaml", self.out / "runs" / name
        results = run_to_the_end(path, folder, self.write(path, cases, channels, methods))
        return results.rows, read_clips(folder)

    def line(self, case: Case, row: Row, clips: list[ClipRow], unpoisoned: Row) -> Line:
        """The line of details.csv for one of the rows that `run` returned."""
        return detection_line(case, row, clips, unpoisoned)

    @property
    def _held_out(self) -> HeldOut:
        return self.corpus.held_out[self.plan.part]

    def _targets(self, case: Case) -> dict[str, dict[str, Any]]:
        plan, held_out, folder = self.plan, self._held_out, self._clips_folder(case)
        target: dict[str, Any] = {
            "model": case.experiment.pretrained or {"path": self._model_file(case)},
            "reference": _at_most(f"{folder}/reference.csv", plan.reference, len(held_out.reference)),
            "clean": _at_most(f"{folder}/clean.csv", plan.clean, len(held_out.clean)),
        }
        if case.spec:
            attack: dict[str, Any] = {"label": case.label, "trigger": case.spec.trigger}
            if not case.spec.trigger.replaces_clip:
                others = sum(clip.label != case.label for clip in held_out.clean)
                attack["count"] = min(plan.triggered, others)
            target["attacks"] = {case.attack: attack}
        return {case.full_name: target}

    def _model_file(self, case: Case) -> str:
        cached = trained(case.recipe, self.corpus, self.cache)
        export_victim(cached, self.out / "models" / cached.name)
        return f"../models/{cached.name}"

    def _clips_folder(self, case: Case) -> str:
        held_out, data = self._held_out, case.recipe.data
        roles = (held_out.reference, held_out.clean)
        key = key_of(
            [[(c.name, c.label, c.speaker, c.file_digest) for c in r] for r in roles], data.duration_s
        )
        name = f"{data.task}-{key[:8]}"
        if not (self.out / "clips" / name / "clean.csv").exists():
            self._export(self.out / "clips" / name)
        return f"../clips/{name}"

    def _export(self, folder: Path) -> None:
        """Write the clips that the targets name. clean.csv comes last, and shows that all are there."""
        export(self._held_out, folder)

    def _simulate(self, channel: BenchChannel) -> dict[str, Any]:
        settings = channel.model_dump(mode="json", exclude_unset=True, exclude={"noise_db"})
        if channel.noise_db is not None:
            speech = measure_spectrum(
                (clip.audio(EXPORT_HZ).samples for clip in self._held_out.reference), EXPORT_HZ
            )
            speech_db = to_db(speech.active_rms(BAND_TOP_HZ, Response.identity(EXPORT_HZ)))
            settings["snr_db"] = round(speech_db - channel.noise_db, 1)
        return settings


def run_to_the_end(path: Path, folder: Path, session: Session | None = None) -> Results:
    """Run a session, and raise `Incomplete` rather than return figures that were not all measured."""
    results = job.run(path, folder, job.Options(), session)
    if results.incomplete:
        raise Incomplete(f"{path} is incomplete: {' '.join(results.incomplete)}")
    return results


def _at_most(clips: str, count: int, available: int) -> dict[str, Any]:
    return {"clips": clips} | ({"count": count} if count < available else {})
