"""Finds the sweeps in a recording of any length and format, in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from harness.acoustics import stream
from harness.acoustics.response import band_response
from harness.acoustics.sweep import CODE_STEP_S, Sweeps
from harness.errors import InputError
from harness.io.audio import Audio, Samples, UnreadableAudio, decode, sound_tracks, to_samples

SEARCH_RATE = 8000
FRAME_S = 0.005
PROMINENCE = 5
"""A sweep's peak must be this many times the median level before it. Noise alone reaches about 2.5."""
MARGIN_S = 0.5

Decoded = Iterator[tuple[Samples, int]]


class UnusableRecording(InputError):
    """A recording whose sweeps are not fit to measure."""


class NoSweeps(UnusableRecording):
    """A recording that does not hold the sweeps at all."""


@dataclass(frozen=True)
class SweepExcerpt:
    """The part of a recording that holds the sweeps."""

    audio: Audio
    start_s: float
    """Where it starts in the recording."""
    arrivals_s: tuple[float, ...]
    """Each sweep's strongest arrival within it, to a few milliseconds."""


def find_sweeps(path: Path, sweeps: Sweeps, channel: int | None = None) -> SweepExcerpt:
    """The last playing of `sweeps` in a file. `channel` counts from 1; without it, the loudest is taken."""
    try:
        failures = []
        for sound_track in sound_tracks(path):
            try:
                return _find(partial(decode, path, sound_track=sound_track), sweeps, channel)
            except NoSweeps as failure:
                failures.append(failure)
    except UnreadableAudio as error:
        raise NoSweeps(f"it {error.fault}") from error
    raise failures[0]


def _find(read: Callable[[], Decoded], sweeps: Sweeps, channel: int | None) -> SweepExcerpt:
    # Channels are never mixed, since two in opposite phase would cancel.
    energies, sample_rate = np.zeros(1), 0
    for block, sample_rate in read():  # noqa: B007 - all blocks have one rate
        energies = energies + np.square(block).sum(axis=1)
    if not sample_rate:
        raise NoSweeps("it is empty")
    if channel and channel > len(energies):
        raise NoSweeps(f"it has no channel {channel}")
    row = channel - 1 if channel else int(energies.argmax())
    envelope = _matched_envelope((block[row] for block, _ in read()), sample_rate, sweeps.sweep)
    arrivals_s = _arrivals_s(envelope, sweeps)
    origin_s = arrivals_s[0] - sweeps.starts_s[0]
    start = to_samples(max(origin_s + sweeps.quiet_s[0] - MARGIN_S, 0), sample_rate)
    stop = to_samples(origin_s + sweeps.end_s + MARGIN_S, sample_rate)

    parts, position = [], 0
    for block, _ in read():
        if position >= stop:
            break
        if position + block.shape[1] > start:
            parts.append(block[row, max(start - position, 0) : stop - position].copy())
        position += block.shape[1]
    audio, start_s = Audio(np.concatenate(parts), sample_rate), start / sample_rate
    return SweepExcerpt(audio, start_s, tuple(at_s - start_s for at_s in arrivals_s))


def _matched_envelope(blocks: stream.Blocks, sample_rate: int, sweep: Audio) -> NDArray[np.float32]:
    """For each frame of the recording, how well a sweep that starts there matches, in the telephone band."""
    low_rate = stream.resampled(stream.in_blocks_of(blocks, stream.BLOCK), sample_rate, SEARCH_RATE)
    band = band_response(300, 3400, SEARCH_RATE)
    # A sweep has a pink spectrum. Differentiating the template flattens the match, and sharpens its peak.
    template = np.diff(signal.fftconvolve(sweep.resampled(SEARCH_RATE).samples, band.samples))
    lag = len(template) - 1 - to_samples(band.direct_s, SEARCH_RATE)
    matched = stream.delayed(stream.convolved(low_rate, template[::-1]), -lag)
    frame = to_samples(FRAME_S, SEARCH_RATE)
    magnitudes = map(np.abs, stream.in_blocks_of(matched, 1000 * frame))
    return np.concatenate([np.maximum.reduceat(each, np.arange(0, len(each), frame)) for each in magnitudes])


def _arrivals_s(envelope: NDArray[np.float32], sweeps: Sweeps) -> list[float]:
    def stands_out(peak: int) -> bool:
        before = envelope[max(peak - round(0.4 / FRAME_S), 0) : max(peak - round(0.05 / FRAME_S), 1)]
        return bool(envelope[peak] > max(PROMINENCE * np.median(before), envelope.max() / 100))

    peaks, _ = signal.find_peaks(envelope, distance=sweeps.sweep.duration_s / FRAME_S)
    peaks = np.array([peak for peak in peaks if stands_out(peak)], int)
    if not len(peaks):
        raise NoSweeps("no sweep is heard in it")
    if len(sweeps.starts_s) == 1:
        return [float(peaks[envelope[peaks].argmax()] * FRAME_S)]
    gaps_s = np.diff(sweeps.starts_s)
    for first in reversed(range(len(peaks) - len(gaps_s))):
        arrivals_s = peaks[first : first + len(gaps_s) + 1] * FRAME_S
        if np.abs(np.diff(arrivals_s) - gaps_s).max() < CODE_STEP_S / 2:
            return list(arrivals_s)
    raise NoSweeps("its sweeps are not this calibration's three: it has a gap, or is of another set-up")
