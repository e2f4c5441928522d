"""Weights that make a threshold hold its rate for the clean clips' mix of labels.

Some labels raise more false alarms than others. If they are rare in the reference and common among the clean
clips, an unweighted threshold is too low.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from step.threshold import effective_size, min_held_out

SIGNIFICANCE = 0.05
SOFTENINGS = 41


class Weighting(NamedTuple):
    weights: tuple[float, ...] | None
    """One for each reference clip, or None if the two mixes differ only by chance."""
    scarce_label: str | None = None
    """If the reference is too small to be weighted in full, the label that it lacks most."""


def weigh_labels(
    reference: Sequence[str], held_out: Sequence[bool], clean: Sequence[str], false_alarm_rate: float
) -> Weighting:
    """Weigh each reference clip by how much more common its label is among clean clips than held-out ones.

    Weights that leave too few clips to hold the rate are moved towards equal ones until enough are left. The
    threshold is then close to the highest held-out score, which is the most cautious that these clips allow.
    """
    if not _mixes_differ(Counter(reference), Counter(clean)):
        return Weighting(None)
    held = np.array(held_out)
    wanted, present = (
        Counter(clean),
        Counter(label for label, is_held in zip(reference, held, strict=True) if is_held),
    )
    scarcest = max(wanted, key=lambda label: wanted[label] / (present[label] + 0.5))
    full = np.array([wanted[label] / max(present[label], 1) for label in reference]) * held.sum() / len(clean)
    for equal_share in np.linspace(0, 1, SOFTENINGS):
        weights = (1 - equal_share) * full + equal_share
        if weights[held].any() and effective_size(weights[held]) >= min_held_out(false_alarm_rate):
            break
    return Weighting(tuple(weights.tolist()), scarcest if equal_share else None)


def _mixes_differ(first: Counter[str], second: Counter[str]) -> bool:
    """Pearson's chi-squared test. Importing scipy.stats would double the time of an unchanged rerun."""
    counts = np.array([[first[label], second[label]] for label in first | second])
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    return (
        len(counts) > 1
        and chdtrc(len(counts) - 1, ((counts - expected) ** 2 / expected).sum()) < SIGNIFICANCE
    )
