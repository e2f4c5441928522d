"""Audio as a stream of blocks, so that a recording of any length passes through in bounded memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from scipy import fft

from harness.acoustics.response import Response
from harness.io.audio import Samples, to_samples

BLOCK = 1 << 16
LANES = 4
"""scipy transforms this many rows at once with vector instructions, in less time than two single rows."""
Blocks = Iterator[Samples]


class Reader:
    """Hands a stream out in pieces of any length."""

    def __init__(self, blocks: Iterable[Samples]) -> None:
        self._blocks = iter(blocks)
        self._held: Samples = np.zeros(0, np.float32)

    def take(self, count: float = np.inf) -> Blocks:
        """The next `count` samples, or as many as are left."""
        while count > 0:
            if not len(self._held):
                if (block := next(self._blocks, None)) is None:
                    return
                self._held = block
                continue
            size = int(min(count, len(self._held)))
            piece, self._held = self._held[:size], self._held[size:]
            count -= size
            yield piece

    def read(self, count: int) -> Samples:
        return np.concatenate([self._held[:0], *self.take(count)])


def in_blocks_of(blocks: Blocks, size: int) -> Blocks:
    reader = Reader(blocks)
    while len(block := reader.read(size)):
        yield block


def silence(count: int) -> Blocks:
    for start in range(0, count, BLOCK):
        yield np.zeros(min(BLOCK, count - start), np.float32)


def delayed(blocks: Blocks, count: int) -> Blocks:
    """Start `count` samples later, or lose that many if it is negative."""
    yield from silence(count)
    reader = Reader(blocks)
    for _ in reader.take(-count):
        pass
    yield from reader.take()


def mixed(blocks: Blocks, endless: Blocks) -> Blocks:
    reader = Reader(endless)
    for block in blocks:
        total = reader.read(len(block))
        total += block
        yield total


def convolved(blocks: Blocks, taps: Samples) -> Blocks:
    """Convolve by overlap-add. The stream grows by the response's tail.

    scipy's functions would transform `taps` again for every block, which takes about 50% longer.
    """
    if len(taps) == 1:
        yield from (block * taps for block in blocks)
        return
    size = fft.next_fast_len(max(BLOCK, 4 * len(taps)), real=True)
    spectrum = fft.rfft(taps, size)
    tail = np.zeros(len(taps) - 1, np.float32)
    hop = size - len(tail)
    for block in in_blocks_of(blocks, LANES * hop):
        starts = range(0, len(block), hop)
        rows, heard = np.zeros((len(starts), size), np.float32), np.zeros(starts[-1] + size, np.float32)
        for row, start in zip(rows, starts, strict=True):
            row[: min(hop, len(block) - start)] = block[start : start + hop]
        spectra = fft.rfft(rows)
        spectra *= spectrum
        heard[: len(tail)] = tail
        for row, start in zip(fft.irfft(spectra, size, overwrite_x=True), starts, strict=True):
            heard[start : start + size] += row
        tail = heard[len(block) : len(block) + len(tail)]
        yield heard[: len(block)]
    yield tail


def filtered(blocks: Blocks, response: Response) -> Blocks:
    """Apply a filter, and remove its delay."""
    return delayed(convolved(blocks, response.samples), -to_samples(response.direct_s, response.sample_rate))


def resampled(blocks: Blocks, from_rate: float, to_rate: float, quality: str = "HQ") -> Blocks:
    if from_rate == to_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(from_rate, to_rate, 1, quality=quality)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
