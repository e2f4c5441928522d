"""Whether each row of a run meets the limits under `expect:`."""

from collections.abc import Iterator, Sequence

from harness.config.expect import ExpectSpec, Limit, Where
from harness.config.session import Session
from harness.evaluate.fitness import unfit
from harness.results import ClipRow, Rate, Results, Row, Verdict, wording
from harness.rig.kinds import DIGITAL

ATTACKERS_GAINS = ("attack_success", "undetected")


def judge(expect: ExpectSpec, results: Results) -> list[Verdict]:
    """Apply each limit to each row that it picks. A limit that picks none fails."""
    verdicts, airless = [], results.airless
    for metric, limit, where in expect.limits():
        rows = [row for row in results.rows if _picks(where, row)]
        verdicts += [_verdict(metric, limit, row, (row.recorder, row.condition) in airless) for row in rows]
        if not rows:
            message = f"{metric} was checked on no row: its `where` picks none."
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
        if reason := unfit(labels, predicted, target.model.label_matches):
            yield Verdict(row=name, metric="model", passed=False, message=reason)


def _verdict(metric: str, limit: Limit, row: Row, no_air: bool) -> Verdict:
    value = getattr(row, metric)
    shown = wording.rate_text(value) if isinstance(value, Rate) else wording.percent(value, 1)
    broken = breach(limit, value)
    if row.alternatives and metric in ATTACKERS_GAINS and value.hits and limit.max not in (None, 1):
        broken = "is too high: the attacker picks among these triggers, and needs only one that works"
    if no_air:
        broken = "was measured on the playback itself, which went through no air"
    subject = metric if shown == wording.NOTHING else f"{metric} {shown}"
    message = f"{subject} {broken or 'is within its limits'}."
    return Verdict(row=wording.row_name(row), metric=metric, passed=broken is None, message=message)


def breach(limit: Limit, value: Rate | float | None) -> str | None:
    """Why `value` fails, or None when it passes."""
    low, high = (value, value) if not isinstance(value, Rate) else (value.rate, value.rate)
    if isinstance(value, Rate) and limit.bound:
        low, high = value.low, value.high
    if low is None or high is None:
        return "has no clips to measure it on"
    if isinstance(value, Rate) and value.n < limit.min_n:
        return f"rests on fewer than {limit.min_n} clips"
    verb = "has an interval that reaches" if limit.bound else "is"
    if limit.min is not None and low < limit.min:
        return f"{verb} below the minimum of {100 * limit.min:g}%"
    if limit.max is not None and high > limit.max:
        return f"{verb} above the maximum of {100 * limit.max:g}%"
    return None


def _picks(where: Where, row: Row) -> bool:
    return all(where.allows(key, getattr(row, key)) for key in wording.ROW_KEYS)
