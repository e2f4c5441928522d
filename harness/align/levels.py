"""The level of a stretch, frame by frame, as recorded and as the playback predicts it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from harness.acoustics.levels import active_share
from harness.align import dsp, response
from harness.align.dsp import RATE, TINY
from harness.align.reference import TakeSignal
from harness.align.scan import SNAPSHOT_TICKS, Track
from harness.align.stretch import Stretch
from harness.io.audio import Samples
from harness.takes import markers

FRAME = 16
FRAME_S = FRAME / RATE
MARGIN_S = 0.2
PAUSE_S = 0.1  # the end of each guard, where the marker's reverberation has died
MAX_SNR_DB = 100.0
SILENT_CLIP = 1e-8  # as a share of the markers' power
BANDWIDTH_DB = -30.0
# Working in parts that fit the processor's cache is twice as fast as working on a whole take.
CHUNK = 4096  # frames
FFT_SIZE, FFT_ROWS = 16384, 4

Read = Callable[[int, int], Samples]
"""Gives a new array of so many samples from a start."""


@dataclass(frozen=True)
class Levels:
    """Mean squares over frames of the recording."""

    playback_s: NDArray[np.float64]
    plain: Samples
    emphasised: Samples
    """The level after pre-emphasis, which weighs all of the speech band evenly and rumble little."""
    predicted: Samples
    """The emphasised level that the playback would give with no noise and no fault."""
    dry: Samples
    """The level of the playback itself, with the rumble that the prediction leaves out."""
    zero: NDArray[np.bool_]
    """Digital silence."""
    clips: NDArray[np.intp]
    """The first and the stop frame of each clip that lies within the stretch."""
    pauses: NDArray[np.intp]
    """The frames at the end of each guard that follows an anchored marker, `[pauses, frames]`."""
    words: NDArray[np.intp]
    """The middle frame of each anchored marker's word."""


def measure_levels(track: Track, reference: TakeSignal, stretch: Stretch) -> Levels:
    """Measure `stretch` in the recorded `track`, and predict it from the `reference` that was played."""
    start_s = min(stretch.start_s, stretch.end_s) - MARGIN_S
    end_s = max(stretch.start_s, stretch.end_s) + MARGIN_S
    first = dsp.samples(stretch.clock.to_recording(start_s))
    count = (dsp.samples(stretch.clock.to_recording(end_s)) - first) // FRAME
    starts = range(first, first + count * FRAME, CHUNK * FRAME)
    some = [track.audio.read(start, min(starts.step, starts.stop - start))[::97].copy() for start in starts]
    plain, emphasised = _powers(track.audio.read, first, count, offset=np.median(np.concatenate(some)))
    middles_s = first / RATE + (np.arange(count) + 0.5) * FRAME_S
    playback_s = stretch.clock.all_to_playback(middles_s)

    first_played = dsp.samples(start_s) - response.LENGTH
    read_played = partial(dsp.excerpt, reference.audio)
    played_count = (dsp.samples(end_s - start_s) + 2 * response.LENGTH) // FRAME
    predicted = _predicted(read_played, first_played, played_count, dsp.emphasised(stretch.response.samples))
    dry = _powers(read_played, first_played, played_count)[1] * 10 ** (stretch.response.level_db / 10)
    positions = (playback_s + stretch.response.direct_s) * RATE - first_played

    first_tick = int(first / RATE / track.tick_s) - 1
    zero = track.zero.read(first_tick, int(count * FRAME_S / track.tick_s) + 4)
    ticks = (middles_s / track.tick_s + 0.5).astype(int) - first_tick

    slots = [slot for slot in reference.take.slots if stretch.holds(slot)]
    spans_s = np.array([(slot.start_s, slot.start_s + slot.duration_s) for slot in slots]).reshape(-1, 2)
    words_s = np.array([word.cell.middle_s for word in stretch.piece.words])
    markers_s = np.array(reference.take.marker_starts_s)
    previous_word_s = (
        markers_s[markers_s.searchsorted(spans_s[:, 0]) - 1] + markers.SYNC_S + markers.WORD_S / 2
    )
    guarded = np.abs(previous_word_s[:, None] - words_s).min(axis=1, initial=1) < 0.01
    clips = np.searchsorted(playback_s, spans_s)
    return Levels(
        playback_s,
        plain,
        emphasised,
        predicted.take(((positions + response.LEAD) / FRAME).astype(int), mode="clip"),
        dry.take((positions / FRAME).astype(int), mode="clip"),
        zero.take(ticks, mode="clip") & zero.take(ticks - 1, mode="clip"),
        clips,
        clips[guarded, :1] - np.arange(round(PAUSE_S / FRAME_S)) - 5,
        np.searchsorted(playback_s, words_s).clip(max=count - 1),
    )


def _powers(read: Read, first: int, count: int, offset: float = 0) -> tuple[Samples, Samples]:
    """The plain and the emphasised power of `count` frames from the sample `first`, less a DC `offset`.

    A little of the plain power is added, since the flat top of a clipped wave is zero after emphasis.
    """
    plain, emphasised = np.empty((2, count), np.float32)
    for start in range(0, count, CHUNK):
        part = slice(start, min(start + CHUNK, count))
        signal = read(first + start * FRAME - 1, (part.stop - start) * FRAME + 2)
        emphasised[part] = _frame_power(signal[2:] - signal[:-2])
        signal -= offset
        plain[part] = _frame_power(signal[1:-1])
    return plain, emphasised + 0.02 * plain


def _predicted(read: Read, first: int, count: int, impulse: Samples) -> Samples:
    """The power of `count` frames of a signal, from the sample `first`, after it is filtered by `impulse`."""
    spectrum, hop = fft.rfft(impulse, FFT_SIZE), FFT_SIZE - len(impulse)
    powers = []
    for start in range(first, first + count * FRAME, FFT_ROWS * hop):
        signal = read(start - len(impulse), FFT_ROWS * hop + len(impulse))
        spectra = fft.rfft(sliding_window_view(signal, FFT_SIZE)[::hop])
        spectra *= spectrum
        powers += [_frame_power(row[len(impulse) :]) for row in fft.irfft(spectra, overwrite_x=True)]
    return np.concatenate(powers)[:count]


def _frame_power(signal: Samples) -> Samples:
    frames = dsp.frames(signal, FRAME)
    return np.einsum("ij,ij->i", frames, frames) / FRAME


def snr_db(stretches: Sequence[Levels]) -> float:
    """The active level of the clips over that of the pauses. If no clip is whole, the markers are used."""
    pauses = np.concatenate([levels.plain[levels.pauses].mean(axis=1) for levels in stretches])
    if len(pauses):
        noise = float(np.median(pauses))
    else:
        noise = float(np.percentile(np.concatenate([levels.plain for levels in stretches]), 20))
    spans = [(levels, slice(*span)) for levels in stretches for span in levels.clips]
    # A trigger with no speech may leave the talker's channel silent, and says nothing of the speech's level.
    if clips := [
        (levels, clip)
        for levels, clip in spans
        if levels.dry[clip].mean() > SILENT_CLIP * levels.dry[levels.words].max(initial=0)
    ]:
        heard = np.concatenate([levels.plain[clip] for levels, clip in clips])
        expected = np.concatenate([levels.predicted[clip] for levels, clip in clips])
        signal = (float(heard.mean()) - noise) / active_share(expected)
    else:
        words = np.concatenate([levels.plain[levels.words] for levels in stretches])
        signal = float(np.median(words)) - noise
    return float(np.clip(10 * np.log10(max(signal, TINY) / max(noise, TINY)), -MAX_SNR_DB, MAX_SNR_DB))


def bandwidth_hz(track: Track, stretch: Stretch) -> tuple[float, bool]:
    """The highest frequency at which the markers are above the noise and near their expected level.

    Also whether the markers go no higher, so that the recorder may.
    """
    take, words, step_s = stretch.piece.take, stretch.piece.words, SNAPSHOT_TICKS * track.tick_s
    starts_s = np.array([anchor.at_s for anchor in words]) - markers.SYNC_S - markers.WORD_S / 2
    before, during = ((starts_s - 0.01) / step_s).astype(int), (starts_s / step_s).astype(int) + 1
    # Both lie among the six snapshots from the one before the marker.
    near = np.array([track.snapshots.read(first, 6) for first in before.tolist()])
    on_marker = np.take_along_axis(near, ((during - before)[:, None] + np.arange(4))[..., None], axis=1)
    marker, noise = np.median(on_marker.mean(axis=1), axis=0), np.median(near[:, 0], axis=0)
    tops_hz = (np.arange(len(marker)) + 1) * track.band_hz
    buzz = tops_hz > markers.BUZZ_LOW_HZ + track.band_hz / 2
    buzz_span_hz = markers.buzz_high_hz(take.sample_rate) - markers.BUZZ_LOW_HZ
    buzz_power = np.maximum(marker - noise, 0)[~buzz].sum() * 10 ** (markers.BUZZ_DB / 10)
    least = buzz_power * track.band_hz / buzz_span_hz * 10 ** (BANDWIDTH_DB / 10)
    heard = marker - noise > np.maximum(least, noise * (0.2 + 3 / np.sqrt(len(words))))
    heard &= tops_hz <= take.sample_rate / 2 + 1
    # Require two neighbouring bands, so that a single band that passes by chance does not count.
    pairs = np.flatnonzero(heard[1:] & heard[:-1]) + 1
    if not len(pairs):
        return markers.LOW_HZ, True
    top_hz = tops_hz[pairs[-1]] if buzz[pairs[-1]] else min(tops_hz[pairs[-1]], markers.HIGH_HZ)
    return float(round(top_hz, -2)), bool(top_hz >= markers.buzz_high_hz(take.sample_rate))
