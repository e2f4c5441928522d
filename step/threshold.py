"""The threshold that holds false alarms to a rate, and the split of the reference that makes it valid.

The *fitting* part of the reference gives carriers and the scorer. The *held-out* part gives only the
threshold. A new benign clip is then exchangeable with the held-out ones, so its rank among them is uniform
(split conformal prediction), whatever the scorer and however many scores tie.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv

MIN_FITTING = 5
FOLDS = 10


def _exact(rate: float) -> Fraction:
    """The rate as an exact decimal. With floats, a rank such as 20 * (1 - 0.05) can round up by one."""
    if not 0 < rate < 1:
        raise ValueError(f"false_alarm_rate is {rate}. Give a fraction between 0 and 1, such as 0.05.")
    return Fraction(str(rate))


def min_held_out(rate: float) -> int:
    """The fewest held-out clips that can hold false alarms to `rate`."""
    return math.ceil(1 / _exact(rate)) - 1


def min_reference(rate: float) -> int:
    """The fewest reference clips for which `split` leaves enough in both parts."""
    return 2 * max(min_held_out(rate), MIN_FITTING)


def split(n: int, seed: int, groups: Sequence[Hashable] | None = None) -> NDArray[np.bool_]:
    """Mark at least `n // 2` of `n` clips as held out, at random from `seed`.

    `groups` gives each clip's group, such as its speaker. The clips of a group stay on one side, unless that
    would leave less than a third of all clips for fitting.
    """
    rng = np.random.default_rng(seed)
    if groups is not None:
        members = numbered(groups, n)
        turn = rng.permutation(members.max(initial=-1) + 1)[members]
        sizes = np.bincount(turn)
        held_out = (np.cumsum(sizes) - sizes < n // 2)[turn]
        if n - held_out.sum() >= max(n / 3, MIN_FITTING):
            return held_out
    return rng.permutation(n) < n // 2


def folds(groups: Sequence[Hashable]) -> NDArray[np.intp]:
    """Deal clips into `FOLDS` folds of about equal size, for cross-fitting.

    The clips of a group stay together, unless one group holds more than half of them.
    """
    members = numbered(groups, len(groups))
    sizes, filled = np.bincount(members), np.zeros(FOLDS, int)
    if 2 * sizes.max() > len(members):
        return np.arange(len(members)) % FOLDS
    fold_of = np.empty(len(sizes), np.intp)
    for group in np.argsort(-sizes, kind="stable"):
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of[members]


def numbered(groups: Sequence[Hashable], n: int) -> NDArray[np.intp]:
    """The groups of `n` clips, as numbers in the order in which they first appear."""
    if len(groups) != n:
        raise ValueError(f"There are {len(groups)} groups for {n} clips. Give one for each clip.")
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(group, len(numbers)) for group in groups], dtype=np.intp)


def effective_size(weights: ArrayLike) -> float:
    """How many equally weighted clips these weighted ones are worth: (sum of w)^2 / (sum of w^2)."""
    exact = _exact_weights(weights)
    return float(sum(exact) ** 2 / sum(weight**2 for weight in exact)) if any(exact) else 0.0


def _exact_weights(weights: ArrayLike) -> list[Fraction]:
    """Fractions add up without rounding, so equal weights of any size give the unweighted result."""
    values = np.asarray(weights, dtype=float)
    if values.ndim != 1 or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("The weights must be one finite number for each clip, and none may be negative.")
    return [Fraction(value) for value in values.tolist()]


def calibrate(scores: ArrayLike, rate: float, weights: ArrayLike | None = None) -> float:
    """The threshold for a false-alarm `rate`, from held-out `scores`. Flag what lies strictly above it.

    Without `weights` it is the score of rank ceil((n + 1)(1 - rate)). With them, each clip counts by its
    weight (Tibshirani et al., Conformal Prediction Under Covariate Shift, 2019). The weight of a new clip
    depends on its true label, which is unknown, so its expected weight stands in for it.
    """
    values = np.asarray(scores, dtype=float)
    weights = np.ones(len(values)) if weights is None else weights
    if (size := effective_size(weights)) < min_held_out(rate):
        raise ValueError(
            f"A false-alarm rate of {rate} needs {min_held_out(rate)} held-out clips, not {size:g}."
        )
    exact = _exact_weights(weights)
    ranked = sorted((score, weight) for score, weight in zip(values.tolist(), exact, strict=True) if weight)
    total = sum(exact)
    needed = (total + sum(weight**2 for weight in exact) / total) * (1 - _exact(rate))
    rank = bisect_left(list(accumulate(weight for _, weight in ranked)), needed)
    return ranked[min(rank, len(ranked) - 1)][0]


def plausible_range(scores: ArrayLike, rate: float, weights: ArrayLike) -> tuple[float, float]:
    """A 95% interval for the threshold that an endless reference would give, from the ranks of `scores`.

    The share of all benign clips that score above the k-th highest of n follows Beta(k, n + 1 - k). With
    under 72 clips at 5%, even the highest score may be too low. The interval then reaches beyond it, as far
    as an exponential tail through the higher half of the scores would.
    """
    values, weights = np.asarray(scores, dtype=float), np.asarray(weights, dtype=float)
    order = [index for index in np.argsort(-values) if weights[index]]
    ranked, size = values[order], effective_size(weights)
    ranks = np.cumsum(weights[order]) * size / weights.sum()
    least, most = betaincinv(ranks, size + 1 - ranks, [[0.025], [0.975]])
    low = max(ranked[least >= rate], default=ranked[-1])
    tail = ranked[: max(2, len(ranked) // 2)]
    beyond = ranked[0] + (tail[:-1].mean() - tail[-1]) * math.log(most[0] / rate)
    return float(low), float(min(ranked[most <= rate], default=beyond))
