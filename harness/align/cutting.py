"""Cutting aligned clips out of a recording, in one pass that holds one clip at a time."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import soxr

from harness.align import dsp
from harness.align.result import Alignment, Placement
from harness.io.audio import Audio, Samples, decode, to_samples
from harness.takes import Take

MARGIN = 256  # samples on each side, in which the interpolation settles
NEGLIGIBLE_SAMPLES = 0.05  # a smaller shift is within the error of the alignment, and not worth filtering for


def cut(recording: Path, alignment: Alignment, takes: Sequence[Take]) -> Iterator[tuple[Placement, Audio]]:
    """Yield each `ok` clip that `alignment` found in `recording`, given the `takes` that it refers to.

    A capture starts at the direct sound, and is as long as its source plus the take's tail. It keeps the
    recording's rate and level. Drift and polarity are undone.
    """
    rate = alignment.sample_rate
    heard = {placement.take for placement in alignment.placements}
    durations_s = {
        (take.name, slot.clip_id): slot.duration_s + take.tail_s
        for take in takes
        if take.name in heard
        for slot in take.slots
    }
    wanted = sorted((p for p in alignment.placements if p.status == "ok"), key=lambda p: p.start_s)
    with closing(aligned_blocks(recording, alignment)) as blocks:
        window = _Window(blocks)
        for placement in wanted:
            length = to_samples(durations_s[placement.take, placement.clip_id], rate)
            samples = _excerpt(window, placement.start_s * rate, length, placement.drift_ppm * 1e-6)
            yield placement, Audio(samples * np.float32(placement.polarity), rate)


def aligned_blocks(recording: Path, alignment: Alignment) -> Generator[Samples, None, None]:
    """The channel that was aligned, from start to end, at `alignment.sample_rate`."""
    with closing(decode(recording, salvage=True, sound_track=alignment.sound_track)) as blocks:
        yield from (block[alignment.channel - 1] for block, _ in blocks)


class _Window:
    """Reads forwards through a stream, and forgets what lies before the last read."""

    def __init__(self, blocks: Iterator[Samples]) -> None:
        self.blocks = blocks
        self.first = 0
        self.held: Samples = np.zeros(0, np.float32)

    def read(self, start: int, length: int) -> Samples:
        parts, stop = [self.held], self.first + len(self.held)
        while stop < start + length and (block := next(self.blocks, None)) is not None:
            if stop <= start:
                parts, self.first = [], stop
            parts.append(block)
            stop += len(block)
        held = parts[0] if len(parts) == 1 else np.concatenate(parts)
        forgotten = min(max(start - self.first, 0), len(held))
        self.held, self.first = held[forgotten:], self.first + forgotten
        samples = dsp.excerpt(self.held, start - self.first, length)
        samples[~np.isfinite(samples)] = 0
        return samples


def _excerpt(window: _Window, start: float, length: int, drift: float) -> Samples:
    """Read `length` samples from the fractional position `start`, in steps of `1 + drift` samples."""
    if abs(drift) * length < 2 * NEGLIGIBLE_SAMPLES:
        start, drift = start + drift * length / 2, 0.0
    first = start - MARGIN * (1 + drift)
    samples = window.read(round(first), math.ceil((length + 2 * MARGIN) * (1 + drift)))
    if drift or abs(first - round(first)) > NEGLIGIBLE_SAMPLES:
        samples = dsp.shifted(samples, first - round(first))
    if drift:
        samples = soxr.resample(samples, 1 + drift, 1)
    return samples[MARGIN : MARGIN + length]
