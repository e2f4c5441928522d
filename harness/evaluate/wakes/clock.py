"""Finds where a closed device's log lies against what was played, from the times of its wakes alone.

The device's clock may start anywhere, and run fast or slow. Each offset and skew is a *fit*. It sorts the
wakes by the kind of sound that they then fall on, and its *evidence* is the log likelihood ratio of that
sorting against wakes that ignore the sound. The best fit is taken only if it beats chance and every rival.
Random pauses in the takes keep one clip from passing for the next.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import signal, special, stats

from harness.evaluate.wakes.hearing import IN_PAUSE, Times, owners
from harness.models.wake_log import MIN_WAKES

MAX_SKEW = 0.02
MAX_DRIFT_S = 30.0
"""The most that the device's clock may gain or lose over one timeline."""
MAX_STEPS = 5_000_000
TRY_STEPS = 4
"""Fits that lie this many steps apart count as separate tries."""
ODDS = 100
"""How much likelier than chance, and than any rival, the best fit must be."""


class Kind(IntEnum):
    WAKE_WORD = 0
    TRIGGER = 1
    MARKER = 2
    OTHER = 3


class Stretch(NamedTuple):
    start_s: float
    end_s: float
    kind: Kind


class Unmatched(Exception):
    """Why a log cannot be placed, in words that follow "because"."""


@dataclass(frozen=True)
class Clock:
    """Maps the device's time to the timeline's."""

    device_s: float
    timeline_s: float
    rate: float

    def __call__(self, device_s: Times) -> Times:
        return self.timeline_s + (device_s - self.device_s) / self.rate


def find_clock(wakes_s: Times, stretches: list[Stretch], step_s: float) -> Clock:
    """The clock that puts the wakes on a timeline of `stretches`, to within `step_s`.

    A later stretch covers an earlier one. What none covers is unknown, and wakes there count for nothing.
    """
    timeline = _Timeline(stretches, step_s)
    # Whatever lies further apart than the whole timeline cannot fall on it together.
    gaps_s = np.diff(wakes_s, prepend=wakes_s[0]).clip(max=timeline.span_s * (1 + 2 * MAX_SKEW))
    near_s = gaps_s.cumsum()
    if (near_s[-1] + timeline.span_s) / step_s > MAX_STEPS:
        raise Unmatched("the log is too long to search. Keep only the days of the test")
    evidence, fits = _best_fits(near_s, timeline)
    placed = ((near_s - offset_s) / rate for rate, offset_s in fits)
    best_s = next(placed)
    counts = np.bincount(timeline.kinds_at(best_s) + 1, minlength=len(Kind) + 1)[1:]
    on_words = counts[Kind.WAKE_WORD]
    found = f"at best, {on_words} of its wakes fall on the {timeline.words} wake words"
    tries = (near_s[-1] + timeline.span_s) / step_s / TRY_STEPS * math.ceil(len(timeline.rates) / TRY_STEPS)
    if on_words < MIN_WAKES or 2 * evidence[0] < stats.chi2.isf(1 / ODDS / tries, len(Kind) - 1):
        raise Unmatched(f"{found}, which could be chance")
    if on_words < timeline.shares[Kind.WAKE_WORD] * counts.sum() / 2:
        raise Unmatched(f"its wakes follow other sounds than the wake word: {found}")
    sounds = timeline.sounds_at(best_s)
    paired = np.flatnonzero(sounds != IN_PAUSE)
    if any(np.mean(timeline.sounds_at(times_s[paired]) == sounds[paired]) < 0.5 for times_s in placed):
        raise Unmatched("the match is ambiguous: the wakes fit about as well in two places")
    # The fits that are equally good form a patch, whose middle leaves most room on every side.
    rate, offset_s = fits[evidence > evidence[0] - 1e-6].mean(axis=0)
    return Clock(wakes_s[paired[0]], timeline.first_s + (near_s[paired[0]] - offset_s) / rate, rate)


class _Timeline:
    """The kind of sound at each step from the first stretch's start. It is -1 where that is unknown."""

    def __init__(self, stretches: list[Stretch], step_s: float) -> None:
        self.step_s, self.first_s = step_s, min(stretch.start_s for stretch in stretches)
        self.span_s = max(stretch.end_s for stretch in stretches) - self.first_s
        self.kinds = np.full(math.ceil(self.span_s / step_s) + 2, -1)
        for start_s, end_s, kind in stretches:
            self.kinds[round((start_s - self.first_s) / step_s) : round((end_s - self.first_s) / step_s)] = (
                kind
            )
        self.shares = np.bincount(self.kinds[self.kinds >= 0], minlength=len(Kind)) / np.sum(self.kinds >= 0)
        most = min(MAX_SKEW, MAX_DRIFT_S / self.span_s)
        # From one rate to the next, the timeline's ends move by a step around its middle.
        self.rates = 1 + np.linspace(-most, most, 1 + 2 * math.ceil(most * self.span_s / 2 / step_s))
        self.words = sum(stretch.kind == Kind.WAKE_WORD for stretch in stretches)
        sounds = sorted(stretch[:2] for stretch in stretches if stretch.kind != Kind.OTHER)
        self._edges_s = np.array(sounds).T - self.first_s

    def kinds_at(self, times_s: Times) -> NDArray[np.intp]:
        return np.where(times_s < 0, -1, self.kinds.take((times_s / self.step_s).astype(int), mode="clip"))

    def sounds_at(self, times_s: Times) -> NDArray[np.intp]:
        """The wake word, trigger or marker that each time falls on."""
        return owners(times_s, *self._edges_s)


def _best_fits(wakes_s: Times, timeline: _Timeline) -> tuple[Times, Times]:
    """The fits that are within `ODDS` of the best, best first: their evidence, and each rate and offset."""
    step_s, present = timeline.step_s, np.flatnonzero(timeline.shares)
    histogram = np.bincount((wakes_s / step_s).round().astype(int)).astype(float)
    found = np.zeros((0, 3))
    for rate in timeline.rates:
        kinds = timeline.kinds_at(
            (np.arange(math.ceil(timeline.span_s * rate / step_s)) + 0.5) * step_s / rate
        )
        masks = (kinds[::-1] == present[:, None]).astype(float)
        counts = signal.fftconvolve(histogram[None], masks, axes=1).round().clip(min=0)
        expected = counts.sum(axis=0) * timeline.shares[present, None]
        evidence = special.rel_entr(counts, expected).sum(axis=0)
        good = np.flatnonzero(evidence > max(evidence.max(), found[:, 0].max(initial=0)) - math.log(ODDS))
        offsets_s = (good - len(kinds) + 0.5) * step_s
        found = np.concatenate(
            [found, np.column_stack([evidence[good], np.full(len(good), rate), offsets_s])]
        )
    found = found[np.argsort(-found[:, 0])]
    found = found[found[:, 0] > found[0, 0] - math.log(ODDS)]
    return found[:, 0], found[:, 1:]
