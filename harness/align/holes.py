"""Dropouts that shift nothing: samples replaced by silence.

Quiet is not a fault. A hole is where the recording falls abruptly, and by more than the playback explains.
That leaves alone the silence within a clip, gain control, noise suppression and the fade of a gate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from harness.align import dsp
from harness.align.dsp import TINY
from harness.align.levels import FRAME_S, Levels
from harness.audio import Samples

WINDOW = 3  # frames: 6 ms lie wholly inside any hole of 8 ms
EDGE = 3  # frames over which a codec smears an edge
SIDE = 6  # frames that give the level beside an edge
LEAKAGE = 1e-3  # a prediction is no better than this share of the loudest sound near it
DEAD = 1e-7  # of the markers' power: nothing below can be told from rounding
DIP_DB = 6.0
NOTCH_DB = 11.0
CLIFF_DB, DEEP_DB = 15.0, 28.0
LOUD_DB = 3.0
HABIT_SHARE = 0.3


@dataclass(frozen=True)
class Hole:
    """On the playback's clock."""

    start_s: float
    end_s: float


@dataclass(frozen=True)
class _Dip:
    first: int
    stop: int
    depth_db: float
    fall_db: float
    rise_db: float
    loudest_db: float
    """The most that should have been heard in it, relative to the markers."""

    @property
    def is_hole(self) -> bool:
        notch = min(self.fall_db, self.rise_db, self.depth_db) >= NOTCH_DB
        return notch or (
            self.depth_db >= DEEP_DB and (self.fall_db >= CLIFF_DB or self.loudest_db >= LOUD_DB)
        )


def find_holes(stretches: Sequence[Levels]) -> list[list[Hole]]:
    """The holes in each of a take's stretches."""
    words = np.concatenate([_mean(levels.predicted, 5 * WINDOW)[levels.words] for levels in stretches])
    marker = float(np.median(words)) + TINY
    pauses = np.concatenate([levels.emphasised[levels.pauses].mean(axis=1) for levels in stretches])
    floor = float(np.percentile(pauses, 30)) / marker if len(pauses) else 0.0
    zero_pauses = np.concatenate([levels.zero[levels.pauses].any(axis=1) for levels in stretches])
    zeros_are_normal = not len(zero_pauses) or zero_pauses.mean() > HABIT_SHARE
    dips = [_dips(levels, marker, floor) for levels in stretches]
    DEBUG[:] = [(stretches, dips, floor)]
    found = []
    for levels, some in zip(stretches, dips, strict=True):
        mask = np.zeros_like(levels.zero) if zeros_are_normal else levels.zero.copy()
        for dip in some:
            mask[dip.first : dip.stop] |= dip.is_hole
        spans_s = levels.playback_s[dsp.runs(mask) - (0, 1)] + (-FRAME_S, FRAME_S)
        found.append([Hole(*span_s) for span_s in spans_s.tolist()])
    return found


DEBUG: list = []


def _mean(values: Samples, frames: int) -> Samples:
    """A direct sum: a running one would leave rounding errors in digital silence."""
    return ndimage.convolve1d(values, np.full(frames, 1 / frames, np.float32))


def _db(values: NDArray[np.floating]) -> NDArray[np.floating]:
    return 10 * np.log10(values)


def _dips(levels: Levels, marker: float, floor: float) -> list[_Dip]:
    heard = np.where(levels.zero, 0, _mean(levels.emphasised, WINDOW)) / marker
    predicted = _mean(levels.predicted, WINDOW) / marker
    # The minimum allows for a frame of misalignment at a sharp onset.
    trusted = ndimage.minimum_filter1d(predicted, 3) - LEAKAGE * ndimage.maximum_filter1d(predicted, 65)
    expected = np.maximum(trusted, 0) + floor
    heard_db = _db(heard + DEAD * 1e-3)
    deficit_db = np.where(expected > DEAD, _db(expected + TINY) - heard_db, 0)

    def step_db(inside: slice, beside: slice) -> float:
        """How far the level lies below that beside it, both as it is and for what is expected."""
        plain = heard_db[beside].mean() - heard_db[inside].min()
        return float(min(plain, deficit_db[inside].max() - max(deficit_db[beside].mean(), 0)))

    dips = []
    for first, stop in dsp.runs(deficit_db > DIP_DB).tolist():
        depth_db = float(deficit_db[first:stop].max())
        if depth_db < NOTCH_DB - 3 or first <= SIDE or stop + SIDE >= len(heard):
            continue
        fall_db = step_db(slice(first, min(first + EDGE + 1, stop)), slice(first - SIDE - 1, first - 1))
        rise_db = step_db(slice(max(stop - EDGE - 1, first), stop), slice(stop + 1, stop + SIDE + 1))
        deep = deficit_db[first:stop] >= min(depth_db, DEEP_DB)
        dips.append(
            _Dip(first, stop, depth_db, fall_db, rise_db, float(_db(expected[first:stop][deep].max())))
        )
    return dips
