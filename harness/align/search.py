"""Searching a whole recording for markers, and decoding the take and the position that each names.

The search is one matched filter over the recording, however many takes there are.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from harness.align import dsp
from harness.align.dsp import RATE, TINY
from harness.align.scan import Track
from harness.io.audio import Samples
from harness.takes import Take, markers

BLOCK = 65536
BATCH = 4  # the FFT works on this many rows at once
MARGIN = 2048
FRAME = 128
MIN_SYNC_SCORE = 12.0  # a peak's power relative to its surroundings; noise reaches this about once a minute
NEIGHBOURS = 16
SEGMENT = 4096
TEMPLATE_LEAD = dsp.samples(0.032)
TEMPLATE_LENGTH = dsp.samples(0.128)


@dataclass(frozen=True)
class Syncs:
    """Candidate syncs in the order of the recording: each one's strongest arrival, and its score."""

    at: NDArray[np.intp]
    score: Samples

    @property
    def clarity(self) -> float:
        """Grows with the number of syncs and with their scores. Noise alone gives next to 0."""
        return float(np.log(self.score / MIN_SYNC_SCORE).sum())


@dataclass(frozen=True, eq=False)
class Template:
    """A rough impulse response with its strongest path at `TEMPLATE_LEAD`. Times refer to that path."""

    response: Samples

    def resembles(self, other: "Template") -> bool:
        a, b = (fft.rfft(template.response, SEGMENT) for template in (self, other))
        best = dsp.correlation(a * b.conj(), SEGMENT, TEMPLATE_LEAD).max() / SEGMENT
        return bool(best > 0.6 * np.linalg.norm(self.response) * np.linalg.norm(other.response))


@dataclass(frozen=True)
class DecodedMarker:
    """The take and the position that a marker names, and where it was found."""

    take: Take
    index: int
    at_s: float
    agreement: float
    """The correlation of the chips heard with those of this marker, up to 1."""

    def fits(self, other: "DecodedMarker") -> bool:
        """Whether both name one take, and lie as far apart as their markers do."""
        if other.take is not self.take:
            return False
        played_s = self.take.marker_starts_s[self.index] - self.take.marker_starts_s[other.index]
        return abs(self.at_s - other.at_s - played_s) < 0.03 + 3e-4 * abs(played_s)


@functools.cache
def _sync_filter(size: int) -> dsp.Spectra:
    return fft.rfft(markers.sync(RATE), size).conj()


def find_syncs(track: Track) -> Syncs:
    step = BLOCK - 2 * MARGIN
    found_at, found_score = [np.zeros(0, np.intp)], [np.zeros(0, np.float32)]
    starts = range(-MARGIN, track.audio.length - MARGIN, step)
    for batch in (starts[first : first + BATCH] for first in range(0, len(starts), BATCH)):
        blocks = np.zeros((len(batch), BLOCK), np.float32)
        for block, start in zip(blocks, batch, strict=True):
            track.audio.read_into(block, start)
        matched = fft.rfft(blocks)
        matched *= dsp.whitener(dsp.power(matched), BLOCK)
        matched *= _sync_filter(BLOCK)
        # The inverse FFT of the positive frequencies alone gives the envelope, at half the rate.
        for start, envelope in zip(batch, fft.ifft(matched[:, : BLOCK // 2], overwrite_x=True), strict=True):
            frames = dsp.power(envelope).reshape(-1, FRAME // 2)
            means, peaks = np.einsum("ij->i", frames) / (FRAME // 2), frames.argmax(axis=1)
            around = ndimage.uniform_filter1d(means, 7) + 1e-4 * means.mean() + TINY
            score = frames[np.arange(len(frames)), peaks] / around
            best = np.flatnonzero((score >= MIN_SYNC_SCORE) & (score == ndimage.maximum_filter1d(score, 17)))
            best = best[(best >= MARGIN // FRAME) & (best < (BLOCK - MARGIN) // FRAME)]
            found_at.append(start + best * FRAME + 2 * peaks[best])
            found_score.append(score[best])
    return Syncs(np.concatenate(found_at), np.concatenate(found_score))


class MarkerReader:
    """Decodes markers by comparing them with the codes of a run's takes."""

    def __init__(self, track: Track, syncs: Syncs, takes: Sequence[Take]) -> None:
        self.track, self.syncs, self.takes = track, syncs, takes
        self.codes = np.array([markers.signs(take.code) for take in takes])
        counts = np.array([len(take.marker_starts_s) for take in takes])
        self.indices = np.array([markers.index_signs(index) for index in range(counts.max())])
        self.exists = np.arange(counts.max()) < counts[:, None]

    def read(self, sync: int) -> tuple[Template, DecodedMarker]:
        """The impulse response near sync number `sync`, and the marker that best fits the sound there."""
        at = self.syncs.at
        near = np.argsort(np.abs(at - at[sync]))[:NEIGHBOURS]
        segments = [self.track.audio.read(start - TEMPLATE_LEAD, SEGMENT) for start in at[near].tolist()]
        spectra = fft.rfft(np.array(segments))
        spectra /= np.sqrt(dsp.power(spectra).mean(axis=1, keepdims=True)) + TINY
        response, lag = _average_response(spectra)

        # Equalising only halfway stops the room from blurring the chips, and amplifies the noise little.
        channel = fft.rfft(response, SEGMENT)
        weights = dsp.whitener(dsp.power(spectra[0]), SEGMENT)
        strength = dsp.power(channel) * weights
        weights /= np.sqrt(strength + 0.3 * strength.mean() + TINY)
        heard = fft.irfft(spectra[0] * dsp.advance(SEGMENT, lag) * channel.conj() * weights)
        chips = markers.chip_shapes(RATE) @ heard[dsp.samples(markers.SYNC_S) : dsp.samples(markers.MARKER_S)]
        chips /= np.linalg.norm(chips) * np.sqrt(markers.CHIPS) + TINY
        agreements = (self.codes * chips) @ self.indices.T * self.exists
        take, index = np.unravel_index(agreements.argmax(), agreements.shape)
        at_s = (at[sync] + lag) / RATE
        decoded = DecodedMarker(self.takes[take], int(index), at_s, float(agreements.max()))
        return Template(response / (np.linalg.norm(response) + TINY)), decoded


def _average_response(spectra: dsp.Spectra) -> tuple[Samples, float]:
    """The average response to those syncs that resemble the first, and the first one's lag behind it."""
    sync = _sync_filter(SEGMENT) * dsp.band(SEGMENT)
    responses = fft.irfft(spectra * sync)[:, : 2 * TEMPLATE_LENGTH]
    size = responses.shape[1]
    whole = fft.rfft(responses)
    early = fft.rfft(responses[:, : 2 * TEMPLATE_LEAD], size)
    early *= np.sqrt(dsp.whitener(dsp.power(early).mean(axis=0), size))
    early /= np.sqrt(2 * dsp.power(early).sum(axis=1, keepdims=True)) + TINY
    average = early[0]
    for _ in range(2):
        likeness = dsp.correlation(early * average.conj(), size, TEMPLATE_LEAD, oversampling=4)
        lags = np.array([dsp.peak_of(row, int(row.argmax())) for row in likeness]) / 4 - TEMPLATE_LEAD
        alike = likeness.max(axis=1) > min(0.35, 0.9 * likeness[0].max()) - TINY
        shifts = dsp.advance(size, lags[alike])
        average = (early[alike] * shifts).sum(axis=0)
        average /= np.sqrt(2 * dsp.power(average).sum()) + TINY
    response = fft.irfft((whole[alike] * shifts).mean(axis=0))
    noise_power = float(np.square(response[3 * size // 4 :]).mean())
    return dsp.denoised(response[:TEMPLATE_LENGTH], noise_power), float(lags[0])
