"""From scored captures to the lines of `clips.csv` and the rows of `results.json`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from harness.config.session import Session
from harness.config.targets import TargetSpec
from harness.evaluate.captures import Capture, Captures, LabelledClip
from harness.evaluate.jobs import Scores
from harness.evaluate.schedule import Scored
from harness.results import ClipRow, Figures, LabelRow, Rate, Row, wording
from harness.rig.kinds import DIGITAL
from step import metrics

MAX_NAMED = 20
SUSPECT = "it looks triggered: the model's answer is wrong, and the detector scores it as an attack"


def tally(
    session: Session, target: str, clips: list[LabelledClip], captures: Captures, cells: list[Scored]
) -> tuple[list[Row], list[ClipRow]]:
    """One target's rows, and its line for each clip in each of the scored `cells`."""
    spec, rows, lines = session.targets[target], [], []
    # Lines go by role and attack, and then by the hash in the id, so that two runs' files line up.
    groups = list(dict.fromkeys((clip.role, clip.attack) for clip in clips))
    clips = sorted(
        clips, key=lambda clip: (groups.index((clip.role, clip.attack)), clip.clip_id.rpartition("-")[2])
    )
    for cell in cells:
        own = [_line(target, spec, cell, clip, captures[cell.station][clip.clip_id]) for clip in clips]
        rows += [_row(session, target, cell, attack, own) for attack in spec.attacks or [None]]
        lines += own
    _note_low_accuracy(rows)
    _note_fired_triggers(rows)
    return rows, lines


def by_label(session: Session, lines: Iterable[ClipRow]) -> list[LabelRow]:
    """Accuracy and false alarms for each true label. Speech to text has none, since no label comes twice."""
    keys, groups = ("target", "condition", "recorder", "detector", "label"), defaultdict(list)
    for line in lines:
        if line.role == "clean" and line.status == "ok" and not session.targets[line.target].model.transcribe:
            groups[tuple(getattr(line, key) for key in keys)].append(line)
    return [
        LabelRow(
            **dict(zip(keys, names, strict=True)),
            clean_accuracy=rate_of(line.correct for line in group),
            false_alarm=rate_of(line.flagged for line in group if line.flagged is not None),
        )
        for names, group in groups.items()
    ]


def _line(target: str, spec: TargetSpec, cell: Scored, clip: LabelledClip, capture: Capture) -> ClipRow:
    recorder, condition = cell.station
    columns = {
        name: value for name, value in (vars(clip) | vars(capture)).items() if name in ClipRow.model_fields
    }
    line = ClipRow(target=target, condition=condition, recorder=recorder, detector=cell.detector, **columns)
    if cell.source == cell.station and clip in cell.suspects:
        line.reason = SUSPECT
    if clip.role != "reference" and (answer := (cell.own or cell.digital).clips.get(clip.clip_id)):
        matches = spec.model.label_matches
        line.predicted, line.correct = answer.predicted, matches(answer.predicted, line.label)
        if clip.attack and not matches(line.label, wanted := spec.attacks[clip.attack].label):
            line.success = matches(answer.predicted, wanted)
        if cell.own:
            line.score, line.flagged = answer.score, answer.flagged
            line.queries, line.flipped = answer.queries, answer.flipped
    return line


def _row(session: Session, target: str, cell: Scored, attack: str | None, lines: list[ClipRow]) -> Row:
    spec, (recorder, condition) = session.targets[target], cell.station
    model, wanted = spec.model, spec.attacks[attack].label if attack else None
    lines = [line for line in lines if line.attack in (None, attack)]
    clean = [line for line in lines if line.role == "clean" and line.status == "ok"]
    triggered = [line for line in lines if line.success is not None]
    queries = [line.queries for line in clean if line.queries is not None]
    calibrated_on = cell.source[0] if cell.source[1] == condition else "/".join(cell.source)
    return Row(
        target=target,
        condition=condition,
        recorder=recorder,
        detector=cell.detector,
        attack=attack,
        attack_label=wanted,
        alternatives=attack is not None and spec.attacks[attack].has_alternatives,
        attack_success=rate_of(line.success for line in triggered),
        clean_accuracy=rate_of(line.correct for line in clean),
        accidental=rate_of(
            model.label_matches(str(line.predicted), wanted)
            for line in clean
            if wanted is not None and not model.label_matches(line.label, wanted)
        ),
        word_error_rate=model.word_error_rate(
            [str(line.predicted) for line in clean], [line.label for line in clean]
        ),
        false_alarm_rate=session.detectors[cell.detector].false_alarm_rate if cell.detector else None,
        calibrated_on=calibrated_on if cell.detector else None,
        reads_scores=cell.digital.reads_scores,
        digital_calibration=_figures(cell.digital, clean, triggered) if cell.detector else None,
        mean_queries=sum(queries) / len(queries) if queries else None,
        damaged=sum(line.status == "damaged" for line in lines),
        missing=sum(line.status == "missing" for line in lines),
        notes=list(_calibration_notes(cell)) if clean else [],
        **dict(_figures(cell.own, clean, triggered)),
    )


def _calibration_notes(cell: Scored) -> Iterator[str]:
    if cell.detector and not cell.own:
        yield f"{cell.source[0]} lost too many reference clips to calibrate on."
    if cell.own and cell.suspects:
        yield suspects_note([clip.source for clip in cell.suspects], kept=cell.own.reference_spoiled)
    if cell.scarce_label:
        yield (
            f"The reference has too few clips of `{cell.scarce_label}` to match the clean clips' mix of "
            "labels, so the threshold is as high as the reference allows. Add reference clips of that label."
        )


def suspects_note(names: Sequence[str], *, kept: bool) -> str:
    """Name the reference clips that look triggered. They were `kept` if too few others were left."""
    outcome = (
        "Too few others are left to set the threshold without them, so attacks are missed: replace them"
        if kept
        else "The detector was calibrated without them"
    )
    return f"{len(names)} reference clips look triggered: {wording.listing(names, MAX_NAMED)}. {outcome}."


def _figures(scores: Scores | None, clean: Sequence[ClipRow], triggered: Sequence[ClipRow]) -> Figures:
    if scores is None:
        unknown = rate_of([])
        return Figures(
            detection=unknown, undetected=unknown, false_alarm=unknown, auroc=None, eer=None, threshold=None
        )
    benign = [scores.clips[line.clip_id] for line in clean]
    successful = [scores.clips[line.clip_id] for line in triggered if line.success]
    sides = [np.array([clip.score for clip in side], dtype=float) for side in (benign, successful)]
    caught = [int((sides[1] > end).sum()) for end in scores.threshold_range or ()]
    missed = (line.success and not scores.clips[line.clip_id].flagged for line in triggered)
    return Figures(
        detection=rate_of((clip.flagged for clip in successful), caught),
        undetected=rate_of(missed, [len(successful) - count for count in caught]),
        false_alarm=rate_of(clip.flagged for clip in benign),
        auroc=metrics.auroc(*sides),
        eer=metrics.eer(*sides),
        threshold=scores.threshold,
    )


def rate_of(outcomes: Iterable[object], hits_at_ends: Sequence[int] = ()) -> Rate:
    """The share of `outcomes` that are true, with its interval.

    If they depend on a threshold, `hits_at_ends` are the counts at both ends of its own interval.
    """
    hits = [bool(outcome) for outcome in outcomes]
    rate = metrics.rate(sum(hits), len(hits))
    if rate and hits_at_ends:
        rate = metrics.widened(rate, hits_at_ends)
    return Rate(**rate._asdict()) if rate else Rate(hits=0, n=0, rate=None, low=None, high=None)


def _note_low_accuracy(rows: list[Row]) -> None:
    for row in rows:
        accuracy = row.clean_accuracy
        if row.recorder == DIGITAL and accuracy.high is not None and accuracy.high < 0.5:
            row.notes.append(
                f"The model gets only {wording.percent(accuracy.rate)} of clean clips right with no air, "
                "so its other figures may mean little. "
                "Check the order of its `labels`, and its `sample_rate`."
            )


def _note_fired_triggers(rows: list[Row]) -> None:
    digital = {row.attack: row.accidental for row in rows if row.recorder == DIGITAL}
    for row in (row for row in rows if row.attack in digital):
        here, there = row.accidental, digital[row.attack]
        if here.low is not None and there.high is not None and here.low > there.high:
            row.notes.append(
                f"{wording.percent(here.rate)} of clean clips land on `{row.attack_label}` here, "
                f"against {wording.percent(there.rate)} digitally. "
                "The channel itself may fire the trigger, on the reference clips too."
            )
