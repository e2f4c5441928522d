"""Reading a recording once. What the aligner needs goes to temporary files, so memory does not grow."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import soxr
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import fft

from harness.align.dsp import RATE, frames, power
from harness.errors import InputError
from harness.io.audio import Samples, decode, to_samples
from harness.takes.markers import BUZZ_PERIOD_S

TICK_S = 0.001
SNAPSHOT_TICKS = 48
SNAPSHOT_BAND_BINS = 4
BLOCK_SNAPSHOTS = 128
MAX_MAGNITUDE = 1e6  # anything larger, or not a number, is garbage and counts as silence


class Rate(NamedTuple):
    """The rate at which a recording was made."""

    nominal: int
    speed: float = 1.0
    """How fast the recorder's clock ran, if that is too far off to be followed as drift."""


class DiskArray:
    """An array on disk that grows at its end, and reads as zeros beyond either end."""

    def __init__(self, files: ExitStack, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self.file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - closed by the stack
        self.row = np.zeros(row_shape, dtype)
        self.length = 0

    def append(self, rows: ArrayLike) -> None:
        stored = np.ascontiguousarray(rows, self.row.dtype)
        self.file.write(stored.data)
        self.length += len(stored)

    def read(self, start: int, length: int) -> NDArray:
        return self.read_into(np.zeros((length, *self.row.shape), self.row.dtype), start)

    def read_into(self, out: NDArray, start: int) -> NDArray:
        """Fill `out`, which must hold zeros."""
        first, last = max(start, 0), min(start + len(out), self.length)
        if first < last:
            self.file.seek(first * self.row.nbytes)
            self.file.readinto(out[first - start : last - start].data)
        return out


class Track:
    """One channel of a recording.

    `audio` is at the working rate. The other arrays keep what resampling would hide: `zero` says whether each
    millisecond (a *tick*) is digital silence, and `snapshots` holds a coarse power spectrum for every
    `SNAPSHOT_TICKS` ticks. A time in the track, multiplied by `rate.speed`, is the time in the file.
    """

    def __init__(self, files: ExitStack, rate: Rate) -> None:
        self.rate = rate
        self.sample_rate = sample_rate = rate.nominal * rate.speed
        self.length = 0
        self.step = 1.0
        """The smallest magnitude above zero. For integer samples, that is their rounding step."""
        self._tick = to_samples(TICK_S, sample_rate)
        self.tick_s = self._tick / sample_rate
        self.block = self._tick * SNAPSHOT_TICKS * BLOCK_SNAPSHOTS
        self._window = np.blackman(to_samples(BUZZ_PERIOD_S, sample_rate)).astype(np.float32)
        self._bands = len(self._window) // 2 // SNAPSHOT_BAND_BINS
        self.band_hz = SNAPSHOT_BAND_BINS * sample_rate / len(self._window)
        self.audio = DiskArray(files, np.float32)
        self.zero = DiskArray(files, np.bool_)
        self.snapshots = DiskArray(files, np.float32, (self._bands,))
        self._resampler = soxr.ResampleStream(sample_rate, RATE, 1, quality="MQ")
        self._peaks: list[tuple[float, int]] = []

    @classmethod
    def of(cls, files: ExitStack, rate: Rate, samples: Samples) -> Self:
        track = cls(files, rate)
        for start in range(0, len(samples) + 1, track.block):
            track.add(samples[start : start + track.block])
        return track

    @property
    def duration_s(self) -> float:
        return self.length / self.sample_rate

    def add(self, block: Samples) -> None:
        """Append `self.block` samples, or fewer to finish."""
        block = np.ascontiguousarray(block)
        magnitude = np.abs(block)
        if not (peak := float(magnitude.max(initial=0))) < MAX_MAGNITUDE:
            self.add(np.where(magnitude < MAX_MAGNITUDE, block, np.float32(0)))
            return
        self.length += len(block)
        some = magnitude[::31]
        self.step = float(some[some > 0].min(initial=self.step))
        last = len(block) < self.block
        self.audio.append(block if self.sample_rate == RATE else self._resampler.resample_chunk(block, last))
        self.zero.append(np.einsum("ij->i", frames(magnitude, self._tick)) == 0)
        excerpts = frames(block, self._tick * SNAPSHOT_TICKS)[:, : len(self._window)]
        bins = power(fft.rfft(excerpts * self._window))[:, : self._bands * SNAPSHOT_BAND_BINS]
        self.snapshots.append(np.einsum("ijk->ij", bins.reshape(-1, self._bands, SNAPSHOT_BAND_BINS)))
        at_peak = magnitude > min(0.9999 * peak, 0.99 if peak < 2 else peak)
        self._peaks.append((peak, int(np.count_nonzero(at_peak[1:] & at_peak[:-1]))))

    def clipped_share(self, start_s: float, end_s: float) -> float:
        """The share of samples between two times that lie flat at the recording's peak."""
        first, last = (max(int(time_s * self.sample_rate) // self.block, 0) for time_s in (start_s, end_s))
        peaks, flat = np.array(self._peaks[first : last + 1]).T
        length = min((last + 1) * self.block, self.length) - first * self.block
        return float(flat[peaks >= min(0.9999 * peaks.max(), 0.99)].sum() / length)


@contextmanager
def scan(path: Path, sound_track: int, channel: int | None, rate: Rate | None) -> Iterator[dict[int, Track]]:
    """Read one channel, or all of them, as tracks by their number from 1. `rate` replaces the header's."""
    with ExitStack() as files:
        tracks: dict[int, Track] = {}
        waiting: list[Samples] = []
        count = 0
        for block, sample_rate in decode(path, salvage=True, sound_track=sound_track):
            if not tracks:
                _check(path, channel, len(block), sample_rate)
                numbers = [channel] if channel else range(1, len(block) + 1)
                tracks = {number: Track(files, rate or Rate(sample_rate)) for number in numbers}
                size = tracks[numbers[0]].block
            waiting.append(block[channel - 1 : channel] if channel else block)
            count += block.shape[1]
            while count >= size:
                joined = np.concatenate(waiting, axis=1)
                _add(tracks, joined[:, :size])
                waiting, count = [joined[:, size:]], count - size
        if not tracks:
            raise InputError(f"{path} is empty: it holds no samples.")
        _add(tracks, np.concatenate(waiting, axis=1))
        yield tracks


def _add(tracks: dict[int, Track], block: Samples) -> None:
    for track, samples in zip(tracks.values(), block, strict=True):
        track.add(samples)


def _check(path: Path, channel: int | None, channels: int, sample_rate: int) -> None:
    if channel is not None and not 1 <= channel <= channels:
        raise InputError(f"{path} has no channel {channel}. Choose from 1 to {channels}, or leave it out.")
    if sample_rate < RATE:
        raise InputError(f"{path} is sampled at {sample_rate} Hz. Record at {RATE} Hz or more.")
