"""Locating a jump in time more exactly, from the sound around it.

The anchors only show that a jump lies somewhere between two of them. Each frame in between is compared with
what the stretches before and after the jump predict. Each stretch is extended as far as the frames clearly
match it, so a clip counts as whole only if the jump clearly lies outside it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from harness.align import dsp
from harness.align.dsp import RATE, TINY
from harness.align.reference import TakeSignal
from harness.align.scan import Track
from harness.align.stretch import Stretch

FRAME = dsp.samples(0.016)
CHUNK = 32 * FRAME
MAX_CHUNKS = 8
FRAME_FREEDOM = 40  # independent samples in a frame of speech or coloured noise
CHANCE = 4.0  # the log likelihood that a frame reaches by chance
PROOF = 12.0
CONTINUOUS_S = 0.0008  # a smaller step means that the recorder was moved, since USB loses at least 1 ms


def jump_s(before: Stretch, after: Stretch) -> float:
    """How much later the take lies in the recording from `after` on. Negative if audio was lost."""
    shorter = min(before, after, key=lambda stretch: len(stretch.piece.anchors))
    at_s = before.end_s if shorter is before else after.start_s
    return after.clock.to_recording(at_s) - before.clock.to_recording(at_s)


def extend(track: Track, reference: TakeSignal, stretches: Sequence[Stretch]) -> None:
    """Extend one take's stretches, given in the order of the recording, as far as the sound matches them."""
    for before, after in pairwise(stretches):
        if abs(jump_s(before, after)) < CONTINUOUS_S and _markers_between(reference, before, after) <= 1:
            before.end_s = max(before.end_s, after.piece.anchors[0].cell.end_s)
            continue
        first = dsp.samples(before.clock.to_recording(before.end_s))
        last = dsp.samples(after.clock.to_recording(after.start_s))
        # The jump may lie inside an anchored cell, so look a little beyond the other stretch's edge.
        length = min(max(last - first, 0) // CHUNK + 2, MAX_CHUNKS) * CHUNK
        forward = _proven(_advantage(track, reference, before, after, first, length))
        backward = _proven(_advantage(track, reference, after, before, last - length, length)[::-1])
        before.end_s += forward * FRAME / RATE
        after.start_s -= backward * FRAME / RATE
        _close_in_on_zeros(track, before, after)


def _close_in_on_zeros(track: Track, before: Stretch, after: Stretch) -> None:
    """If a run of digital silence is as long as the jump, it is the insertion: end the stretches there."""
    first = int(before.clock.to_recording(before.end_s) / track.tick_s)
    ticks = int(after.clock.to_recording(after.start_s) / track.tick_s) - first
    runs_s = (first + dsp.runs(track.zero.read(first, max(ticks, 0)))) * track.tick_s
    fitting = runs_s[np.abs(runs_s[:, 1] - runs_s[:, 0] - jump_s(before, after)) < 2 * track.tick_s]
    if len(fitting) == 1 and jump_s(before, after) > 4 * track.tick_s:
        before.end_s = before.clock.to_playback(fitting[0, 0])
        after.start_s = after.clock.to_playback(fitting[0, 1])


def _markers_between(reference: TakeSignal, before: Stretch, after: Stretch) -> int:
    first_s, last_s = before.piece.anchors[-1].cell.end_s, after.piece.anchors[0].cell.start_s
    return sum(first_s < start_s < last_s - 0.1 for start_s in reference.take.marker_starts_s)


def _advantage(
    track: Track, reference: TakeSignal, stretch: Stretch, rival: Stretch, at: int, length: int
) -> NDArray[np.floating]:
    """The log likelihood of each frame under `stretch` less that under `rival`."""
    heard = dsp.emphasised(track.audio.read(at, length)).reshape(-1, FRAME).astype(np.float64)

    def evidence(model: Stretch) -> NDArray[np.floating]:
        chunks = [model.predicted(reference, start, CHUNK) for start in range(at, at + length, CHUNK)]
        predicted = dsp.emphasised(np.concatenate(chunks)).reshape(-1, FRAME).astype(np.float64)
        scale = np.sqrt(np.square(heard).sum(axis=1) * np.square(predicted).sum(axis=1))
        correlation = np.clip((heard * predicted).sum(axis=1) / (scale + TINY), 0, 0.95)
        return np.maximum(-FRAME_FREEDOM / 2 * np.log1p(-np.square(correlation)) - CHANCE, 0)

    return evidence(stretch) - evidence(rival)


def _proven(advantage: NDArray[np.floating]) -> int:
    """The number of leading frames that clearly come before the jump."""
    likelihood = np.concatenate([[0], np.cumsum(advantage)])
    return max(int(np.argmax(likelihood >= likelihood.max() - PROOF)) - 1, 0)
