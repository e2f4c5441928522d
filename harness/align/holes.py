"""Dropouts that shift nothing: samples replaced by silence, perhaps smeared by a codec afterwards.

Quiet is not a fault. A hole is where the recording falls abruptly, and by more than the playback explains.
That leaves alone the silence within a clip, gain control, noise suppression and the fade of a gate.
Levels here are relative to the markers'.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from harness.align import dsp, response
from harness.align.dsp import TINY
from harness.align.levels import FRAME, FRAME_S, Levels
from harness.audio import Samples
from harness.takes import GUARD_S

WINDOW = 3  # frames: 6 ms lie wholly inside any hole of 8 ms
SIDE = 7  # frames that give the level beside an edge
SHARP, SMEARED = 3, 9  # frames that an edge takes, without and with a speech codec
RESPONSE = response.LENGTH // FRAME
LEAKAGE = 1e-3  # a prediction is no better than this share of the loudest sound within a response's length
DEAD = 1e-7  # the ringing of filters reaches this far into digital silence
LIVE = 1e-4  # a floor above this is a room's noise, which never gives digital silence
NOTCHES = ((7, 8.5), (30, 14.0))  # frames between a fall and a rise, and the decibels that both must reach
CLIFF_DB = 22.0  # a fall alone
LOUD_DB = 3.0  # no gate stays shut at this level
DEEP_DB = 30.0
HABIT_SHARE = 0.25  # what follows this many of the markers is the recorder's habit
HABIT_MARGIN_DB = 6.0


@dataclass(frozen=True)
class Hole:
    """On the playback's clock."""

    start_s: float
    end_s: float


@dataclass(frozen=True)
class _Drop:
    first: int
    stop: int
    from_db: float
    """The level that it fell from. Infinite if no gate could have done it."""


def find_holes(stretches: Sequence[Levels], rounding_step: float) -> list[list[Hole]]:
    """The holes in each of a take's stretches."""
    words = np.concatenate([_mean(levels.predicted, SIDE)[levels.words] for levels in stretches])
    marker = float(np.median(words)) + TINY
    pauses = np.concatenate([levels.emphasised[levels.pauses].mean(axis=1) for levels in stretches])
    floor = float(np.percentile(pauses, 20)) / marker if len(pauses) else 0.0
    dead = DEAD + rounding_step**2 / marker
    # A loopback, a gate, a codec or rounding may put digital silence in every pause.
    zero_runs = sum(len(dsp.runs(levels.zero)) for levels in stretches)
    zeros_are_faults = len(pauses) > 0 and (
        floor > max(LIVE, 4 * dead) or zero_runs < HABIT_SHARE * len(words)
    )

    drops = [list(_drops(levels, marker, floor, dead, zeros_are_faults)) for levels in stretches]
    gate_db = _gate_db(stretches, drops)
    found = []
    for levels, some in zip(stretches, drops, strict=True):
        silent = np.zeros_like(levels.zero)
        for drop in some:
            silent[drop.first : drop.stop] |= drop.from_db > gate_db
        spans_s = levels.playback_s[dsp.runs(silent) - (0, 1)] + (-FRAME_S / 2, FRAME_S / 2)
        found.append([Hole(*span_s) for span_s in spans_s.tolist()])
    return found


def _gate_db(stretches: Sequence[Levels], drops: Sequence[Sequence[_Drop]]) -> float:
    """A gate that slams shut does so after most markers. Only drops from above its level are dropouts."""
    after_markers = []
    for levels, some in zip(stretches, drops, strict=True):
        falls = [drop for drop in some if drop.from_db < np.inf]
        firsts = np.array([drop.first for drop in falls], int)
        for word in levels.words.tolist():
            following = np.flatnonzero((firsts > word) & (firsts < word + GUARD_S / FRAME_S))
            after_markers += [falls[index].from_db for index in following[:1]]
    if len(after_markers) < max(2, HABIT_SHARE * sum(len(levels.words) for levels in stretches)):
        return -np.inf
    return min(float(np.percentile(after_markers, 90)) + HABIT_MARGIN_DB, LOUD_DB)


def _drops(
    levels: Levels, marker: float, floor: float, dead: float, zeros_are_faults: bool
) -> Iterator[_Drop]:
    predicted = _mean(levels.predicted, WINDOW) / marker
    # The minimum allows for a frame of misalignment at a sharp onset.
    loudest = ndimage.maximum_filter1d(predicted, RESPONSE, origin=RESPONSE // 2 - response.LEAD // FRAME)
    least = ndimage.minimum_filter1d(predicted, 3) - LEAKAGE * loudest
    least_db = _db(np.maximum(least, 0) + floor + dead)
    heard_db = _db(_mean(levels.emphasised, WINDOW) / marker + dead)
    side_db = np.minimum(_mean(heard_db, SIDE), _mean(heard_db, 2 * SIDE + 1) + 3)
    # With no noise to hide it, a clip's own rumble may stop abruptly too.
    most = predicted if floor > 10 * LIVE else np.maximum(predicted, _mean(levels.dry, WINDOW) / marker)
    side_gain_db = side_db - np.maximum(_mean(_db(most + floor + dead), SIDE), least_db)

    def step_db(frames: int) -> Samples:
        """How far each frame lies below the level that many frames away, less what the playback explains."""
        away = frames + np.sign(frames) * (SIDE // 2)
        beside_db, gain_db = (dsp.excerpt(values, away, len(values)) for values in (side_db, side_gain_db))
        step = np.minimum(beside_db, least_db + gain_db) - heard_db
        step[: 2 * SMEARED] = step[-2 * SMEARED :] = 0
        return step

    fall_db, rise_db, slow_fall_db = step_db(-SHARP), step_db(SHARP), step_db(-SMEARED)
    for width, depth_db in NOTCHES:
        rises = dsp.runs(rise_db >= depth_db)[:, 1]
        for first in dsp.runs(fall_db >= depth_db)[:, 0].tolist():
            for stop in rises[(rises > first) & (rises <= first + width)][:1].tolist():
                yield _Drop(first - 1, stop + 1, float(side_db[first - SIDE]))
    for first, stop in dsp.runs(slow_fall_db >= CLIFF_DB).tolist():
        from_db = float(side_db[first - SMEARED - SIDE // 2])
        back_db = min(float(heard_db[first:stop].min()) + 20, from_db - CLIFF_DB)
        yield _Drop(first - 1, _first_above(heard_db, stop, back_db) + 1, from_db)
    for first, stop in dsp.runs(least_db - heard_db >= DEEP_DB).tolist():
        if np.count_nonzero(least_db[first:stop] > LOUD_DB) > SMEARED:
            yield _Drop(first, stop, np.inf)
    if zeros_are_faults:
        for first, stop in dsp.runs(levels.zero).tolist():
            # A fade that ends in zeros is a gate, or a codec that gave up on a faint sound.
            if levels.emphasised[max(first - 3, 0) : first].sum() / marker > 0.03 * floor or not first:
                yield _Drop(first, stop, np.inf)


def _first_above(values: Samples, start: int, level: float) -> int:
    for first in range(start, len(values), 1000):
        if len(above := np.flatnonzero(values[first : first + 1000] > level)):
            return first + int(above[0])
    return len(values)


def _mean(values: Samples, frames: int) -> Samples:
    """A direct sum: a running one would leave rounding errors in digital silence."""
    return ndimage.convolve1d(values, np.full(frames, 1 / frames, np.float32))


def _db(power: NDArray[np.floating]) -> Samples:
    return 10 * np.log10(power, dtype=np.float32)
