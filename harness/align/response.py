"""The impulse response from loudspeaker to recorder, estimated by averaging over the markers.

Averaging brings a weak direct sound out of the noise. Clips are timed by the first arrival and not by the
strongest, because in a hall or behind a laptop's lid a reflection is often stronger.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

from harness.align import dsp
from harness.align.dsp import RATE, TINY
from harness.align.follow import Anchor
from harness.align.reference import TakeSignal
from harness.align.result import RESPONSE_EDGES_HZ
from harness.align.scan import Track
from harness.io.audio import Samples
from harness.takes import markers

SIZE = dsp.samples(0.64)
WINDOW = dsp.samples(0.6)  # ends before the clip starts
LEAD = dsp.samples(0.064)
LENGTH = LEAD + dsp.samples(0.256)
OVERSAMPLING = 8
MAX_EARLY_S = 0.05
FIRST_ARRIVAL_DB = -18.0  # above the side lobes of the band, which the taper holds under -24 dB
ARRIVAL_OVER_NOISE = 16.0  # a power ratio, which noise reaches within the search range once in 50,000 times
MAX_RISE_S = 0.00034  # from half height to the peak; a single arrival takes 0.27 ms
NOTCH_HZ = 12.0  # a noise suppressor's frames resolve no finer detail
UNKNOWN_DB = 20.0
TAPER = signal.windows.tukey(WINDOW, 2 * dsp.samples(0.016) / (WINDOW - 1)).astype(np.float32)


@dataclass(frozen=True)
class ChannelEstimate:
    samples: Samples
    """The impulse response within the markers' band, with the anchors' time reference at `LEAD`."""
    direct_s: float
    """The first arrival relative to that reference."""
    polarity: int
    bands_db: NDArray[np.float64]
    """The gain between each pair of `RESPONSE_EDGES_HZ`."""
    uncertainty_db: float

    @property
    def level_db(self) -> float:
        gain = np.average(10 ** (self.bands_db / 10), weights=np.diff(RESPONSE_EDGES_HZ))
        return float(10 * np.log10(gain))


class Timing(NamedTuple):
    playback_s: float
    offset_s: float
    """The recording's time less the playback's, at that moment."""


def measure(
    track: Track, reference: TakeSignal, anchors: Sequence[Anchor]
) -> tuple[ChannelEstimate, dict[Anchor, Timing]]:
    """Estimate the channel from these markers, and use it to time each of them more exactly."""
    played, heard, fractions = _windows(track, reference, anchors)
    sent, heard_power = fft.rfft(played), dsp.power(heard)
    # Loud windows get less weight, which keeps a slammed door out of the average.
    energies = _dot(heard_power, dsp.band(SIZE))
    weights = 1 / (np.maximum(energies, np.median(energies)) + TINY)
    cross, auto = heard, dsp.power(sent)
    cross *= np.conjugate(sent, out=sent)
    cross *= dsp.advance(SIZE, fractions, weights)
    auto *= weights[:, None]
    lags = _lags(cross, _ratio(cross, auto), dsp.whitener(heard_power.mean(axis=0), SIZE))
    cross *= dsp.advance(SIZE, lags)

    transfer = _ratio(cross, auto)
    impulse = _impulse(transfer)
    denoised = dsp.denoised(impulse, noise_power=float(np.square(impulse[: LEAD // 2]).mean()))
    response = ChannelEstimate(denoised, *_first_arrival(transfer), *_bands(cross, auto))
    # The offset applies at the centre of the window's energy. In the lead-in, a window holds two markers.
    energy = np.square(played, out=played)
    middles_s = _dot(energy, np.arange(SIZE, dtype=np.float32)) / energy.sum(axis=1) / RATE
    return response, {
        anchor: Timing(_first_sample(anchor) / RATE + middle_s, anchor.offset_s + lag / RATE)
        for anchor, middle_s, lag in zip(anchors, middles_s.tolist(), lags.tolist(), strict=True)
    }


def _dot(rows: NDArray, vector: NDArray) -> NDArray:
    """`rows @ vector` without BLAS, whose threads would wake and then spin for far longer than this takes."""
    return np.einsum("ij,j->i", rows, vector)


def _first_sample(anchor: Anchor) -> int:
    return dsp.samples(anchor.cell.start_s - markers.SYNC_S) - LEAD


def _windows(
    track: Track, reference: TakeSignal, anchors: Sequence[Anchor]
) -> tuple[Samples, dsp.Spectra, NDArray[np.floating]]:
    """Each marker's samples as played and spectrum as recorded, both through the same window.

    Also the fraction of a sample by which each spectrum is still late.
    """
    offsets = np.array([anchor.offset_s for anchor in anchors]) * RATE
    whole = np.rint(offsets).astype(int)
    played, heard = (np.zeros((len(anchors), SIZE), np.float32) for _ in range(2))
    for row, (anchor, offset) in enumerate(zip(anchors, whole.tolist(), strict=True)):
        played[row, :WINDOW] = dsp.excerpt(reference.audio, _first_sample(anchor), WINDOW)
        track.audio.read_into(heard[row, :WINDOW], _first_sample(anchor) + offset)
    played[:, :WINDOW] *= TAPER
    heard[:, :WINDOW] *= TAPER
    return played, fft.rfft(heard), offsets - whole


def _ratio(cross: dsp.Spectra, auto: Samples) -> dsp.Spectra:
    total = auto.sum(axis=0)
    return cross.sum(axis=0) / np.maximum(total, 0.05 * total.mean() + TINY)


def _impulse(transfer: dsp.Spectra) -> Samples:
    return np.roll(fft.irfft(transfer * dsp.band(SIZE)), LEAD)[:LENGTH]


def _lags(cross: dsp.Spectra, transfer: dsp.Spectra, weights: Samples) -> NDArray[np.floating]:
    """How late each marker is, in samples: one Newton step towards the peak of its correlation."""
    radians = 2 * np.pi * dsp.frequencies_hz(SIZE) / RATE
    matched = transfer.conj() * weights * radians
    slopes, curvatures = _dot(cross, matched).imag, _dot(cross, matched * radians).real
    return np.clip(-slopes / np.maximum(curvatures, TINY), -0.5, 0.5)


def _first_arrival(transfer: dsp.Spectra) -> tuple[float, int]:
    """The time and sign of the first peak in the response's envelope.

    Noise suppression deepens the notches in a room's frequency response, which creates a false copy of each
    reflection before the direct sound. Flattening the response removes such a copy and keeps a real arrival.
    A peak therefore counts only if it is there both with and without flattening.
    """
    smooth = ndimage.gaussian_filter1d(dsp.power(transfer * dsp.band(SIZE)), NOTCH_HZ * SIZE / RATE)
    flattened = transfer / (smooth + 0.02 * smooth.mean() + TINY) ** 0.25
    analytic = _analytic(np.array([transfer, flattened]))
    envelopes = dsp.power(analytic)
    first = (2 * LEAD - dsp.samples(MAX_EARLY_S)) * OVERSAMPLING
    envelopes /= envelopes[:, first:].max(axis=1, keepdims=True) + TINY
    envelope, standing = envelopes[0], envelopes.min(axis=0)
    noise = float(envelope[first - LEAD * OVERSAMPLING // 2 : first].mean())
    threshold = min(max(10 ** (FIRST_ARRIVAL_DB / 10), ARRIVAL_OVER_NOISE * noise), standing[first:].max())
    rising = first + int(np.argmax(standing[first:] >= threshold))
    peak = rising + int(np.argmax(np.diff(envelope[rising:], append=0) <= 0))
    # A reflection just after the direct sound merges with its peak and delays it, but not its rising edge.
    edge = peak - int(np.argmax(envelope[peak::-1] < envelope[peak] / 4))
    direct = min(dsp.peak_of(envelope, peak), edge + MAX_RISE_S * RATE * OVERSAMPLING)
    return (direct / OVERSAMPLING - 2 * LEAD) / RATE, 1 if analytic[0, peak].real >= 0 else -1


@functools.cache
def _band_taper() -> Samples:
    inside = dsp.band(SIZE) > 0.5
    taper = np.zeros(len(inside), np.float32)
    taper[inside] = np.kaiser(np.count_nonzero(inside), 3.5)
    return taper


def _analytic(transfers: dsp.Spectra) -> dsp.Spectra:
    """Oversampled analytic impulse responses, from two leads before the time reference to one after it."""
    lags = np.arange(-2 * LEAD * OVERSAMPLING, LEAD * OVERSAMPLING)
    return fft.ifft(transfers * _band_taper(), SIZE * OVERSAMPLING)[:, lags]


def _bands(cross: dsp.Spectra, auto: Samples) -> tuple[NDArray[np.float64], float]:
    """The gain in each band, and its uncertainty.

    It is the product of the estimates from the even and the odd markers. Their noise is independent, and so
    does not raise the product.
    """
    halves = [slice(0, None, 2), slice(min(len(cross) - 1, 1), None, 2)]
    a, b = (fft.rfft(_impulse(_ratio(cross[half], auto[half]))) for half in halves)
    edges = np.searchsorted(dsp.frequencies_hz(LENGTH), RESPONSE_EDGES_HZ)
    gains, errors = [], []
    for low, high in pairwise(edges):
        noise = float(dsp.power(a[low:high] - b[low:high]).mean()) / 2
        error_of_noise = noise / np.sqrt(high - low)
        gain = max(float((a[low:high] * b[low:high].conj()).real.mean()), error_of_noise, TINY)
        gains.append(gain)
        errors.append(np.sqrt((noise / gain + (noise / gain) ** 2 / 2) / (high - low)))
    uncertainty_db = 10 * np.log10(1 + max(errors)) if len(cross) > 1 else UNKNOWN_DB
    return 10 * np.log10(gains), float(uncertainty_db)
