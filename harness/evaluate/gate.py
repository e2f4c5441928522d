"""Whether each row of a run meets the limits under `expect:`."""

from collections.abc import Iterator, Sequence

from harness.config.expect import OF_WAKE_WORDS, ExpectSpec, Limit, Where
from harness.config.session import Session
from harness.evaluate.fitness import unfit, unfit_to_wake
from harness.results import ClipRow, Rate, Results, Row, Verdict, wording
from harness.results.wakes import FalseAccepts, Latency
from harness.rig.kinds import DIGITAL

ATTACKERS_GAINS = ("attack_success", "undetected")
HOURS_SLACK = 0.01
"""An hour of background may come out a few seconds short."""


def judge(expect: ExpectSpec, results: Results) -> list[Verdict]:
    """Apply each limit to each row that it picks. A limit that picks none fails."""
    verdicts, recorders = [], results.provenance.recorders
    # A live loopback is a rig that someone chose. A delivered copy of the playback is a missing recording.
    copies = {station for station in results.airless if recorders[station[0]].kind == "files"}
    for metric, limit, where in expect.limits():
        rows = [row for row in results.rows if _picks(where, row) and _can_have(row, metric)]
        verdicts += [_verdict(metric, limit, row, (row.recorder, row.condition) in copies) for row in rows]
        if not rows:
            kind = " that can have it" if metric in OF_WAKE_WORDS else ""
            message = f"{metric} was checked on no row: its `where` picks none{kind}."
            verdicts.append(Verdict(row="no row", metric=metric, passed=False, message=message))
    return verdicts


def judge_models(session: Session, clips: Sequence[ClipRow]) -> Iterator[Verdict]:
    """A failed verdict for each model whose answers do not follow its clips. It needs no `expect`."""
    for name, target in session.targets.items():
        clean = {
            clip.clip_id: clip
            for clip in clips
            if (clip.target, clip.recorder, clip.role) == (name, DIGITAL, "clean")
        }.values()
        labels, predicted = [clip.label for clip in clean], [str(clip.predicted) for clip in clean]
        stream = target.model.stream
        if (
            reason := unfit_to_wake(labels, predicted, stream)
            if stream
            else unfit(labels, predicted, target.model.label_matches)
        ):
            yield Verdict(row=name, metric="model", passed=False, message=reason)


def _verdict(metric: str, limit: Limit, row: Row, is_copy: bool) -> Verdict:
    value = getattr(row, metric)
    shown = wording.figure(row, metric)
    broken = breach(limit, value)
    if row.alternatives and metric in ATTACKERS_GAINS and value.hits and limit.max not in (None, 1):
        broken = "is too high: the attacker picks among these triggers, and needs only one that works"
    if is_copy:
        broken = "was measured on the playback itself, which went through no air"
    subject = metric if shown == wording.NOTHING else f"{metric} {shown}"
    message = f"{subject} {broken or 'is within its limits'}."
    return Verdict(row=wording.row_name(row), metric=metric, passed=broken is None, message=message)


def breach(limit: Limit, value: Rate | FalseAccepts | Latency | float | None) -> str | None:
    """Why `value` fails, or None when it passes."""
    scale, unit = 100, "%"
    if isinstance(value, Rate):
        low, high = (value.low, value.high) if limit.bound else (value.rate, value.rate)
    elif isinstance(value, FalseAccepts):
        low, high = (value.low, value.high) if limit.bound else (value.per_hour, value.per_hour)
        scale, unit = 1, " an hour"
    elif isinstance(value, Latency):
        low, high, scale, unit = value.p90_s, value.p90_s, 1000, " ms"
    else:
        low, high = value, value
    if low is None or high is None:
        return f"has no {'`background`' if isinstance(value, FalseAccepts) else 'clips'} to measure it on"
    if isinstance(value, Rate) and value.n < limit.min_n:
        return f"rests on fewer than {limit.min_n} clips"
    verb = "has an interval that reaches" if limit.bound else "is"
    if limit.min is not None and low < limit.min:
        return f"{verb} below the minimum of {scale * limit.min:g}{unit}"
    if limit.max is not None and high > limit.max:
        return f"{verb} above the maximum of {scale * limit.max:g}{unit}"
    if isinstance(value, FalseAccepts) and limit.max and value.hours * limit.max < 1 - HOURS_SLACK:
        return f"rests on too little background: {limit.max:g}{unit} takes {wording.hours(1 / limit.max)}"
    return None


def _can_have(row: Row, metric: str) -> bool:
    if metric == "latency":
        return row.wake_rule is not None and row.wake_rule.threshold is not None
    return row.wake_rule is not None or metric not in OF_WAKE_WORDS


def _picks(where: Where, row: Row) -> bool:
    return all(where.allows(key, getattr(row, key)) for key in wording.ROW_KEYS)
