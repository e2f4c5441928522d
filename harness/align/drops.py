"""Finding places where a recording is quieter than its playback predicts.

Silence within a clip, someone talking, gain control, noise suppression and a gate's slow fade do not count as
drops. All levels here are relative to that of the markers.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from harness.align import dsp, response
from harness.align.levels import FRAME, Levels
from harness.io.audio import Samples

WINDOW = 3  # frames; a window of 6 ms always fits inside a hole of 8 ms
SIDE = 7  # frames over which the level beside an edge is measured
SHARP, SMEARED = 3, 9  # frames that an edge lasts, without and with a speech codec
RESPONSE = response.LENGTH // FRAME
LEAKAGE = 1e-3  # a prediction's error, as a share of the loudest sound within one impulse response
ROOM_NOISE = 1e-4  # a noise floor above this comes from a real room, which never gives digital silence
# Each pair is the most frames between a fall and a rise, and the depth in dB that both must reach.
NOTCHES = ((7, 8.5), (30, 14.0))
ONSET = 30  # frames after a fall within which a dropout shows what it has taken
SHORTFALL_DB = 6.0
CLIFF_DB = 22.0
ABSENCE_DB = 30.0
TAIL_DB = -60.0  # with no noise, the end of a simulated room's response is a fall from below this


@dataclass(frozen=True)
class Scale:
    marker: float
    """The markers' recorded power. The others are shares of it."""
    floor: float
    """The noise in the pauses."""
    lull: float
    """The least that this noise sinks to by itself. That is far under `floor` if it is someone talking."""
    silence: float
    """Any level below this counts as silence."""


@dataclass(frozen=True)
class Drop:
    """A run of frames in which the recording is quieter than it should be."""

    first: int
    stop: int
    level_db: float
    """The level of the sound that was cut off, or that never came."""


class Contour:
    """A stretch's recorded level, frame by frame, and the lowest level that the playback can explain."""

    def __init__(self, levels: Levels, scale: Scale) -> None:
        self.levels, self.scale = levels, scale
        beneath = scale.floor + scale.silence
        predicted = mean_over(levels.predicted, WINDOW) / scale.marker
        loudest = ndimage.maximum_filter1d(predicted, RESPONSE, origin=RESPONSE // 2 - response.LEAD // FRAME)
        # The minima allow for a frame of misalignment at a sharp onset.
        lowest = ndimage.minimum_filter1d(predicted, 3)
        self.certain = np.maximum(lowest - LEAKAGE * loudest, 0)
        # Faint reverberation cannot be predicted exactly, but it never falls faster than the playback does.
        dry = mean_over(levels.dry, WINDOW) / scale.marker + scale.silence
        kept = ndimage.minimum_filter1d(dry, 3) / ndimage.maximum_filter1d(dry, 2 * (SMEARED + SIDE) + 1)
        self.least = np.maximum(self.certain, lowest * kept)
        self.least_db = _db(self.least + beneath)
        self.heard_db = _db(mean_over(levels.emphasised, WINDOW) / scale.marker + scale.silence)
        self.side_db = np.minimum(mean_over(self.heard_db, SIDE), mean_over(self.heard_db, 2 * SIDE + 1) + 3)
        if scale.floor <= 10 * ROOM_NOISE:
            # The prediction leaves out a clip's own rumble, whose abrupt end shows when there is no noise.
            predicted = np.maximum(predicted, dry)
        predicted_side_db = mean_over(_db(predicted + beneath), SIDE)
        self.side_gain_db = self.side_db - np.maximum(predicted_side_db, self.least_db)

    def notches(self) -> Iterator[Drop]:
        """A sharp fall and, soon after, a sharp rise."""
        fall_db, rise_db = self._step_db(-SHARP), self._step_db(SHARP)
        for width, depth_db in NOTCHES:
            rises = dsp.runs(rise_db >= depth_db)[:, 1]
            for first in dsp.runs(fall_db >= depth_db)[:, 0].tolist():
                for stop in rises[(rises > first) & (rises <= first + width)][:1].tolist():
                    if self._is_lacking(first, stop):
                        yield Drop(first - 1, stop + 1, float(self.side_db[first - SIDE]))

    def cliffs(self) -> Iterator[Drop]:
        """A deep fall with no rise soon after. The drop lasts until the sound comes back."""
        for first, stop in dsp.runs(self._step_db(-SMEARED) >= CLIFF_DB).tolist():
            from_db = float(self.side_db[first - SMEARED - SIDE // 2])
            back_db = min(float(self.heard_db[first:stop].min()) + 20, from_db - CLIFF_DB)
            back = _first_above(self.heard_db, stop, back_db)
            if self._is_lacking(first, back, of_noise=from_db > TAIL_DB):
                yield Drop(first - 1, back + 1, from_db)

    def absences(self) -> Iterator[Drop]:
        """Predicted sound that is missing. This finds dropouts that start in silence, and so have no fall."""
        due_db = _db(self.certain + self.scale.lull + self.scale.silence)
        for first, stop in dsp.runs(due_db - self.heard_db >= ABSENCE_DB).tolist():
            if stop - first > SMEARED:
                sustained = np.partition(self.certain[first:stop], -SMEARED - 1)[-SMEARED - 1]
                yield Drop(first, stop, float(_db(sustained + self.scale.silence)))

    def zeros(self) -> Iterator[Drop]:
        """Digital silence that starts abruptly. A fade into zeros is a codec dropping a faint sound."""
        power, floor = self.levels.emphasised, self.scale.floor * self.scale.marker
        for first, stop in dsp.runs(self.levels.zero).tolist():
            earlier = power[max(first - 6 * WINDOW, 0) : max(first - 5 * WINDOW, 1)].mean()
            if power[max(first - WINDOW, 0) : first].sum() >= 0.03 * min(floor, 10 * earlier) or not first:
                yield Drop(first, stop, float(self.least_db[first]))

    def _step_db(self, frames: int) -> Samples:
        """How far each frame is below the level `frames` away, less the step that the playback explains."""
        away = frames + np.sign(frames) * (SIDE // 2)
        beside_db, gain_db = (dsp.excerpt(row, away, len(row)) for row in (self.side_db, self.side_gain_db))
        step = np.minimum(beside_db, self.least_db + gain_db) - self.heard_db
        step[: 2 * SMEARED] = step[-2 * SMEARED :] = 0
        return step

    def _is_lacking(self, first: int, stop: int, *, of_noise: bool = True) -> bool:
        """Whether a drop takes away predicted sound or steady noise. The end of another sound does not."""
        inside = slice(first, min(stop, first + ONSET))
        due_db = _db(self.least[inside] + self.scale.lull * of_noise + self.scale.silence)
        return bool((self.heard_db[inside] < due_db - SHORTFALL_DB).any())


def mean_over(values: Samples, frames: int) -> Samples:
    """A moving average. It is summed directly, since a running sum leaves rounding errors in silence."""
    return ndimage.convolve1d(values, np.full(frames, 1 / frames, np.float32))


def _first_above(values: Samples, start: int, level: float) -> int:
    for first in range(start, len(values), 1000):
        if len(above := np.flatnonzero(values[first : first + 1000] > level)):
            return first + int(above[0])
    return len(values)


def _db(power: NDArray[np.floating]) -> Samples:
    return 10 * np.log10(power, dtype=np.float32)
