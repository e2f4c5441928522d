"""Exact one-sided tests of whether a figure got worse, and the correction for making many of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy import stats

from harness.results.comparison import Counts, Exposure


class Evidence(NamedTuple):
    """The outcome of one test."""

    p_value: float
    lowest_p_value: float
    """The p-value if the same bad outcomes had all been in the new run."""
    rise: float
    """How far the share of bad outcomes rose, on the clips that the test used.

    For false accepts, it is the rise as a fraction of the rate before.
    """


def weigh(counts: Counts) -> list[Evidence]:
    """McNemar's test on the paired clips, and Fisher's test on all clips unless all are paired.

    Fisher's test assumes that the runs are independent. If they share clips, it is conservative, since a
    clip tends to have the same outcome in both.
    """
    found = []
    if counts.pairs:
        changed = counts.worse + counts.better
        p_value = float(stats.binom.sf(counts.worse - 1, changed, 0.5))
        found.append(Evidence(p_value, 0.5**changed, (counts.worse - counts.better) / counts.pairs))
    if not counts.all_paired:
        bad, total = counts.bad_before + counts.bad_after, counts.n_before + counts.n_after
        seen_and_most = [counts.bad_after - 1, min(bad, counts.n_after) - 1]
        p_value, lowest = stats.hypergeom.sf(seen_and_most, total, bad, counts.n_after)
        rise = counts.bad_after / counts.n_after - counts.bad_before / counts.n_before
        found.append(Evidence(float(p_value), float(lowest), rise))
    return found


def weigh_exposure(exposure: Exposure) -> Evidence:
    """The conditional test of two Poisson rates. Like Fisher's, it is conservative on the same audio.

    If the rates are equal, each false accept falls in a run with the chance of that run's share of the hours.
    """
    before, after = exposure.before, exposure.after
    total, share = before.hits + after.hits, after.hours / (before.hours + after.hours)
    rise = after.hits / after.hours / (before.hits / before.hours) - 1 if before.hits else math.inf
    return Evidence(float(stats.binom.sf(after.hits - 1, total, share)), share**total, rise)


def holm(tests: Sequence[Evidence], alpha: float) -> tuple[dict[float, float], int]:
    """The adjusted value of each p-value, by Holm's method, and the number of tests that it corrects for.

    A test whose lowest p-value is above `alpha` can never reject, so it is left out, as Tarone proposed.
    """
    p_values = sorted(test.p_value for test in tests if test.lowest_p_value <= alpha)
    adjusted, highest = {test.p_value: test.p_value for test in tests}, 0.0
    for rank, p_value in enumerate(p_values):
        adjusted[p_value] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_value))
    return adjusted, len(p_values)
