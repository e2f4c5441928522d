"""Rates with their intervals, and how well scores separate benign from suspicious clips.

Higher scores are more suspicious. A figure that has no samples behind it is None, never 0.

Every run imports this module, even one that has nothing to redo. Importing scipy.stats or sklearn.metrics
would take three to five times the CPU time, so the formulas are written out, and tested against both.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv


class Proportion(NamedTuple):
    """`hits` out of `n`, with a 95% interval from `low` to `high`."""

    hits: int
    n: int
    rate: float
    low: float
    high: float


class Roc(NamedTuple):
    """The corners of an ROC curve, from (0, 0) to (1, 1). Tied scores make one diagonal step."""

    false_alarm: NDArray[np.float64]
    detection: NDArray[np.float64]


def rate(hits: int, n: int) -> Proportion | None:
    """`hits` out of `n`, with the Clopper-Pearson interval, which covers at least 95% for any `n`."""
    hits, n = int(hits), int(n)
    if not 0 <= hits <= n:
        raise ValueError(f"{hits} hits out of {n} is not a proportion.")
    if n == 0:
        return None
    low = float(betaincinv(hits, n - hits + 1, 0.025)) if hits else 0.0
    high = float(betaincinv(hits + 1, n - hits, 0.975)) if hits < n else 1.0
    return Proportion(hits, n, hits / n, low, high)


def widened(measured: Proportion, hits_at_ends: Iterable[int]) -> Proportion:
    """`measured`, with an interval that also covers the luck of the threshold that it was counted at.

    `hits_at_ends` are the counts at both ends of the threshold's own interval. The clips and the threshold
    are independent, so their errors add in squares (the MOVER method of Zou and Donner, 2008).
    """
    shifts = [0.0, *(hits / measured.n - measured.rate for hits in hits_at_ends)]
    return measured._replace(
        low=max(0.0, measured.rate - math.hypot(measured.rate - measured.low, min(shifts))),
        high=min(1.0, measured.rate + math.hypot(measured.high - measured.rate, max(shifts))),
    )


def roc(benign: ArrayLike, suspicious: ArrayLike) -> Roc | None:
    """The false-alarm and detection rates at every threshold, from the scores of both kinds of clip."""
    sides = [np.sort(np.asarray(scores, dtype=float), axis=None) for scores in (benign, suspicious)]
    thresholds = np.unique(np.concatenate(sides))[::-1]
    if np.isnan(thresholds).any():
        raise ValueError("A score is NaN. Leave out the clips that were not scored.")
    if not all(len(side) for side in sides):
        return None
    return Roc(*(np.append(0, len(side) - np.searchsorted(side, thresholds)) / len(side) for side in sides))


def auroc(benign: ArrayLike, suspicious: ArrayLike) -> float | None:
    """The chance that a suspicious clip outscores a benign one, with a tie counting half."""
    curve = roc(benign, suspicious)
    return None if curve is None else min(1.0, float(np.trapezoid(curve.detection, curve.false_alarm)))


def eer(benign: ArrayLike, suspicious: ArrayLike) -> float | None:
    """The error rate where false alarms equal misses, interpolated along the ROC curve."""
    curve = roc(benign, suspicious)
    if curve is None:
        return None
    return float(np.interp(1, curve.false_alarm + curve.detection, curve.false_alarm))
