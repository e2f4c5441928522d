"""Finds the reference clips that probably carry a trigger.

A triggered clip under its true label is a mistake of the model. Honest mistakes must stay in the reference,
since new benign clips will be mistaken too, and the threshold has to allow for them. So mistakes are only
suspected when those that landed on one label hold more of the top scores than chance can explain.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from step.model import Label

# Clips are suspected when chance explains their scores this rarely, allowing for the number of tests.
SIGNIFICANCE = 0.05


def find_suspects(scores: ArrayLike, mistaken_for: Sequence[Label | None]) -> NDArray[np.bool_]:
    """Mark the suspects among clips that the scorer was not fitted on.

    Args:
        scores: one for each clip.
        mistaken_for: the wrong label that the model gave each clip, or None where it was right.
    """
    scores = np.asarray(scores, dtype=float)
    labels = [label for label in dict.fromkeys(mistaken_for) if label is not None]
    piles = [np.array([each == label for each in mistaken_for]) for label in labels]
    suspects = np.zeros(len(scores), bool)
    # One attack's clips can outrank another's, so the search repeats without those that it has found.
    while tests := [
        (_chance(scores[~suspects], pile[~suspects], lowest) * pile.sum(), lowest, number)
        for number, pile in enumerate(piles)
        for lowest in np.unique(scores[pile])
    ]:
        chance, lowest, number = min(tests)
        if chance * len(labels) > SIGNIFICANCE:
            break
        suspects |= piles.pop(number) & (scores >= lowest)
    return suspects


def _chance(scores: NDArray[np.float64], pile: NDArray[np.bool_], lowest: float) -> float:
    """The chance that so many clips of `pile` would score `lowest` or more, if they were like the others."""
    # Imported here, since scipy.stats is slow to import and a reference without mistakes never needs it.
    from scipy.stats import hypergeom

    top, rest = scores >= lowest, scores[scores < lowest]
    chance = float(hypergeom.sf((top & pile).sum() - 1, len(scores), pile.sum(), top.sum()))
    # Ranks alone cannot single out one or two clips, but a wide gap can. Where scores have an exponential
    # tail, the next score exceeds the highest of n by as much as that exceeds their median 2 times in n + 1.
    if len(rest) and lowest - rest.max() > rest.max() - np.median(rest):
        chance *= 2 / (len(rest) + 1)
    return chance
