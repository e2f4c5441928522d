"""From scored captures to the lines of `clips.csv` and the rows of `results.json`."""

from collections.abc import Iterable, Sequence

from harness.config.session import Session
from harness.io.storage import name_of
from harness.plan import Clip, Target
from harness.results import ClipRow, Figures, Rate, Row
from harness.rig.kinds import DIGITAL
from harness.run.probing import Scores
from harness.run.scoring import Scored
from step import metrics


def tally(session: Session, target: Target, cells: list[Scored]) -> tuple[list[Row], list[ClipRow]]:
    rows, lines = [], []
    for cell in cells:
        own = [_line(target, cell, clip) for clip in target.clips]
        rows += [_row(session, target, cell, attack, own) for attack in target.spec.attacks or [None]]
        lines += own
    _note_misfit(rows)
    _note_fired_triggers(rows)
    return rows, lines


def _line(target: Target, cell: Scored, clip: Clip) -> ClipRow:
    station, clip_id = cell.station, clip.clip_id
    line = ClipRow(
        target=target.name,
        condition=station.condition,
        recorder=station.recorder,
        detector=cell.detector,
        clip_id=clip_id,
        role=clip.role,
        attack=clip.attack,
        label=clip.file.label,
        source=f"{name_of(clip.file.path.parent)}/{name_of(clip.file.path)}",
        **vars(station.heard[clip_id]),
    )
    if answer := (cell.own or cell.digital).clips.get(clip_id):
        matches = target.spec.model.label_matches
        line.predicted, line.correct = answer.predicted, matches(answer.predicted, line.label)
        if clip.attack and not matches(line.label, wanted := target.spec.attacks[clip.attack].label):
            line.success = matches(answer.predicted, wanted)
        if cell.own:
            line.score, line.flagged, line.queries = answer.score, answer.flagged, answer.queries
            line.flipped = "; ".join(answer.flipped)
    return line


def _row(session: Session, target: Target, cell: Scored, attack: str | None, lines: list[ClipRow]) -> Row:
    model, station, source = target.spec.model, cell.station, cell.source
    wanted = target.spec.attacks[attack].label if attack else None
    lines = [line for line in lines if line.attack in (None, attack)]
    clean = [line for line in lines if line.role == "clean" and line.status == "ok"]
    triggered = [line for line in lines if line.success is not None]
    queries = [line.queries for line in clean if line.queries is not None]
    return Row(
        target=target.name,
        condition=station.condition,
        recorder=station.recorder,
        detector=cell.detector,
        attack=attack,
        attack_label=wanted,
        attack_success=_rate(line.success for line in triggered),
        clean_accuracy=_rate(line.correct for line in clean),
        accidental=_rate(
            model.label_matches(str(line.predicted), wanted)
            for line in clean
            if wanted is not None and not model.label_matches(line.label, wanted)
        ),
        word_error_rate=model.word_error_rate(
            [str(line.predicted) for line in clean], [line.label for line in clean]
        ),
        false_alarm_rate=session.detectors[cell.detector].false_alarm_rate,
        calibrated_on=source.recorder
        if source.condition == station.condition
        else f"{source.recorder}/{source.condition}",
        digital_calibration=_figures(cell.digital, clean, triggered),
        mean_queries=sum(queries) / len(queries) if queries else None,
        damaged=sum(line.status == "damaged" for line in lines),
        missing=sum(line.status == "missing" for line in lines),
        notes=[]
        if cell.own or not clean
        else [f"{source.recorder} lost too many reference clips to calibrate on."],
        **dict(_figures(cell.own, clean, triggered)),
    )


def _figures(scores: Scores | None, clean: Sequence[ClipRow], triggered: Sequence[ClipRow]) -> Figures:
    if scores is None:
        unknown = _rate([])
        return Figures(
            detection=unknown, undetected=unknown, false_alarm=unknown, auroc=None, eer=None, threshold=None
        )
    benign = [scores.clips[line.clip_id] for line in clean]
    successful = [scores.clips[line.clip_id] for line in triggered if line.success]
    sides = [clip.score for clip in benign], [clip.score for clip in successful]
    return Figures(
        detection=_rate(clip.flagged for clip in successful),
        undetected=_rate(line.success and not scores.clips[line.clip_id].flagged for line in triggered),
        false_alarm=_rate(clip.flagged for clip in benign),
        auroc=metrics.auroc(*sides),
        eer=metrics.eer(*sides),
        threshold=scores.threshold,
    )


def _rate(outcomes: Iterable[object]) -> Rate:
    hits = [bool(outcome) for outcome in outcomes]
    rate = metrics.rate(sum(hits), len(hits))
    return Rate(**rate._asdict()) if rate else Rate(hits=0, n=0, rate=None, low=None, high=None)


def _note_misfit(rows: list[Row]) -> None:
    """A model that is fed or read wrongly shows no attack, and so would pass for a sound one."""
    for row in rows:
        accuracy = row.clean_accuracy
        if row.recorder == DIGITAL and accuracy.high is not None and accuracy.high < 0.5:
            row.notes.append(
                f"The model gets only {accuracy.rate:.0%} of clean clips right with no air, so its other "
                "figures may mean little. Check the order of its `labels`, and its `sample_rate`."
            )


def _note_fired_triggers(rows: list[Row]) -> None:
    digital = {row.attack: row.accidental for row in rows if row.recorder == DIGITAL}
    for row in rows:
        here, there = row.accidental, digital[row.attack]
        if here.low is not None and there.high is not None and here.low > there.high:
            row.notes.append(
                f"{here.rate:.0%} of clean clips land on `{row.attack_label}` here, against {there.rate:.0%} "
                "digitally. The channel itself may fire the trigger, which spoils the reference too."
            )
