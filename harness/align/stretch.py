"""A *stretch* is a piece together with its clock and its impulse response.

It predicts where any moment of the playback lies in the recording, and how it sounds there.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.signal import fftconvolve

from harness.align import dsp, response
from harness.align.follow import Anchor, Piece
from harness.align.reference import TakeSignal
from harness.align.response import ChannelEstimate, Timing
from harness.align.scan import Track
from harness.io.audio import Samples
from harness.takes import Slot

# A clip is timed by this many anchors on each side. They average out noise, yet follow a changing drift.
FIT_ANCHORS = 40
SPEECH_WEIGHT = 1e-3  # markers are timed far more exactly, so speech matters only where they are lost


class Clock:
    """Maps the playback's time to that of the direct sound in the recording."""

    def __init__(self, anchors: Sequence[Anchor], exact: dict[Anchor, Timing], direct_s: float) -> None:
        timings = [exact.get(anchor, (anchor.cell.middle_s, anchor.offset_s)) for anchor in anchors]
        self.playback_s, offsets_s = np.array(timings).T
        self.offsets_s = offsets_s + direct_s
        self.weights = np.array([1.0 if anchor in exact else SPEECH_WEIGHT for anchor in anchors])
        self.offset_s, self.drift = self._fit(slice(None))

    def around(self, start_s: float, end_s: float) -> tuple[float, float]:
        """Where this stretch of the playback starts in the recording, and the drift there."""
        first, last = np.searchsorted(self.playback_s, (start_s, end_s)).tolist()
        offset_s, drift = self._fit(slice(max(first - FIT_ANCHORS, 0), last + FIT_ANCHORS))
        return offset_s + start_s * (1 + drift), drift

    def to_recording(self, playback_s: float) -> float:
        return self.around(playback_s, playback_s)[0]

    def to_playback(self, at_s: float) -> float:
        return float(self.all_to_playback(np.array(at_s)))

    def all_to_playback(self, at_s: NDArray[np.float64]) -> NDArray[np.float64]:
        """The inverse of `to_recording`, accurate to a fraction of a millisecond."""
        residuals_s = self.offsets_s - self.offset_s - self.drift * self.playback_s
        wander_s = np.interp(at_s, self.playback_s + self.offsets_s, residuals_s)
        return (at_s - self.offset_s - wander_s) / (1 + self.drift)

    def _fit(self, part: slice) -> tuple[float, float]:
        x, y, weights = self.playback_s[part], self.offsets_s[part], self.weights[part]
        x_mean, y_mean = weights @ x / weights.sum(), weights @ y / weights.sum()
        spread = weights @ np.square(x - x_mean) + 1e-3 * weights.mean()
        drift = float(weights @ ((x - x_mean) * (y - y_mean)) / spread)
        return float(y_mean - drift * x_mean), drift


@dataclass(eq=False)
class Stretch:
    piece: Piece
    clock: Clock
    response: ChannelEstimate
    start_s: float
    end_s: float
    """From `start_s` to `end_s`, the playback is known to lie where the clock says."""

    def holds(self, slot: Slot) -> bool:
        first_s, last_s = self.piece.take.heard_s(slot)
        return self.start_s <= first_s and last_s <= self.end_s

    def predicted(self, reference: TakeSignal, at: int, length: int) -> Samples:
        """What the recording should hold from sample `at`, over a span too short for drift to matter."""
        middle_s = (at + length / 2) / dsp.RATE
        offset_s = middle_s - self.clock.to_playback(middle_s) - self.response.direct_s
        first = at - offset_s * dsp.RATE + response.LEAD - response.LENGTH
        whole = round(first)
        impulse = dsp.shifted(self.response.samples, first - whole)
        played = dsp.excerpt(reference.audio, whole, length + response.LENGTH)
        return fftconvolve(played, impulse)[response.LENGTH : len(played)]


def measure_stretches(track: Track, reference: TakeSignal, pieces: Sequence[Piece]) -> list[Stretch]:
    """Measure one take's pieces, pooling the markers of those that share a template."""
    measured = {}
    for template in dict.fromkeys(piece.template for piece in pieces):
        words = [word for piece in pieces if piece.template is template for word in piece.words]
        measured[template] = response.measure(track, reference, words)
    stretches = []
    for piece in pieces:
        channel, exact = measured[piece.template]
        # An anchor may match on just a part of its cell, so the first and last cells are left out.
        first, last = piece.anchors[0].cell, piece.anchors[-1].cell
        clock = Clock(piece.anchors, exact, channel.direct_s)
        stretches.append(Stretch(piece, clock, channel, first.end_s, last.start_s))
    return stretches
