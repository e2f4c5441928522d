"""Says before a run when a gate cannot pass, or would often fail by chance alone."""

from collections.abc import Iterator, Mapping
from typing import Any

from harness.config.expect import OF_WAKE_WORDS, PLAIN_NUMBERS, ExpectSpec, Limit
from harness.evaluate.gate import breach
from harness.evaluate.wakes.figures import false_accepts
from harness.results import Rate, wording

OFTEN = 0.05
ON_CLEAN_CLIPS = ("false_alarm", "clean_accuracy", "word_error_rate")


def forecast(
    expect: ExpectSpec,
    n_clean: int,
    n_triggered: Mapping[str, int],
    false_alarm_rate: float | None,
    *,
    n_held_out: int | None = None,
    n_rows: int = 1,
    target: str | None = None,
    detector: str | None = None,
) -> list[str]:
    """Warnings about the limits in `expect`, for one target and detector.

    Args:
        expect: the limits.
        n_clean: the number of clean clips.
        n_triggered: the number of clips of each attack.
        false_alarm_rate: what the detector is set to. None if no detector is run.
        n_held_out: the number of reference clips that set the threshold.
        n_rows: the number of recorders and conditions, each of which gets its own threshold.
        target: the target's name, to pass over limits that are for others. Likewise `detector`.
    """
    warnings = []
    for metric, limit, where in expect.limits():
        if (target and not where.allows("target", target)) or (
            detector and not where.allows("detector", detector)
        ):
            continue
        if metric in OF_WAKE_WORDS:
            continue
        if false_alarm_rate is None and metric in wording.NEED_DETECTOR:
            if where.detector is None:
                warnings.append(f"expect.{metric} cannot pass: it needs a detector, with a `reference`.")
            continue
        attacks = {name: n for name, n in n_triggered.items() if where.allows("attack", name)}
        if metric in ON_CLEAN_CLIPS:
            counts = {"clean clips": n_clean}
        elif attacks:
            counts = {f"clips of attack {name}": n for name, n in attacks.items()}
            counts = {"clean clips": n_clean} if metric == "accidental" else counts
        else:
            if where.attack is None:
                warnings.append(f"expect.{metric} cannot pass: it needs an attack, and there is none.")
            continue
        if metric in PLAIN_NUMBERS:
            continue
        for clips, n in counts.items():
            passing = _passing_hits(limit, n)
            if not passing:
                warnings.append(
                    f"expect.{metric} cannot pass with {n} {clips}, whatever the model does. "
                    "Add clips, or loosen the limit."
                )
            elif metric == "false_alarm" and false_alarm_rate:
                warnings += _chance_warning(passing, n, false_alarm_rate, n_held_out, n_rows)
    return warnings


def forecast_wakes(expect: ExpectSpec, n_wake_words: int, hours: float, target: str) -> Iterator[str]:
    """Warnings about the limits on a wake word, with this many clips of it and `hours` of background."""
    for metric, limit, where in expect.limits():
        if not where.allows("target", target):
            continue
        if metric == "false_reject" and not _passing_hits(limit, n_wake_words):
            yield (
                f"expect.false_reject cannot pass with {n_wake_words} clips of the wake word, whatever the "
                "model does. Add clips, or loosen the limit."
            )
        at_best = breach(limit.model_copy(update={"min": None}), false_accepts(0, hours))
        if metric == "false_accepts" and at_best:
            yield f"expect.false_accepts cannot pass. Even with no false accept, it {at_best}."


def _passing_hits(limit: Limit, n: int) -> list[int]:
    from step.metrics import rate

    measured = (Rate.model_validate(rate(hits, n), from_attributes=True) for hits in range(n + 1))
    return [value.hits for value in measured if breach(limit, value) is None]


def false_alarm_counts(n: int, rate: float, n_held_out: int | None) -> Any:
    """The distribution of false alarms among `n` clean clips, under a sound calibration with no ties."""
    from scipy import stats

    # A threshold at the k-th highest of m scores has a true false-alarm rate that is Beta(k, m + 1 - k).
    if n_held_out and (above := int((n_held_out + 1) * rate + 1e-9)):
        return stats.betabinom(n, above, n_held_out + 1 - above)
    return stats.binom(n, rate)


def _chance_warning(
    passing: list[int], n: int, rate: float, n_held_out: int | None, n_rows: int
) -> list[str]:
    alarms = false_alarm_counts(n, rate, n_held_out)
    one_row = max(0.0, 1 - float(alarms.pmf(passing).sum()))
    any_row = 1 - (1 - one_row) ** n_rows
    if any_row < OFTEN:
        return []
    in_run = f" on each row, and up to {wording.percent(any_row)} over {n_rows} rows" if n_rows > 1 else ""
    return [
        f"expect.false_alarm would fail by chance {wording.percent(one_row)} of the time{in_run}, with a "
        f"detector that holds {wording.setting(rate)} on average. "
        "Add clean and reference clips, or raise `max`."
    ]
