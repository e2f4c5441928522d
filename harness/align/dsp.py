"""Signal processing at the aligner's working rate, which any recorder can supply."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, ndimage

from harness.io.audio import Samples
from harness.takes.markers import HIGH_HZ, LOW_HZ

RATE = 8000
TINY = 1e-30

Spectra = NDArray[np.complex64]


def samples(seconds: float) -> int:
    return round(seconds * RATE)


def excerpt(signal: NDArray, start: int, length: int) -> NDArray:
    """`signal[start : start + length]`, with zeros where that lies outside the signal."""
    out = np.zeros(length, signal.dtype)
    first, last = max(start, 0), min(start + length, len(signal))
    if first < last:
        out[first - start : last - start] = signal[first:last]
    return out


def frames(signal: NDArray, size: int) -> NDArray:
    """`signal` as rows of `size` samples. An incomplete last row is dropped."""
    return signal[: len(signal) // size * size].reshape(-1, size)


def fast_size(length: int) -> int:
    """The size of a quick FFT that holds `length` samples."""
    return 512 * fft.next_fast_len(-(-length // 512), real=True)


def power(spectra: Spectra) -> Samples:
    magnitudes = np.abs(spectra)
    return np.square(magnitudes, out=magnitudes)


@functools.cache
def frequencies_hz(size: int) -> Samples:
    return fft.rfftfreq(size, 1 / RATE).astype(np.float32)


@functools.cache
def band(size: int) -> Samples:
    """The markers' band over the bins of a real FFT, with soft edges."""
    inside_hz = np.minimum(frequencies_hz(size) - LOW_HZ, HIGH_HZ - frequencies_hz(size))
    return np.sin(np.pi / 2 * np.clip((inside_hz + 50) / 200, 0, 1)) ** 2


def advance(size: int, by_samples: ArrayLike, gains: ArrayLike = 1.0) -> Spectra:
    """Factors that shift real FFTs of this size earlier by `by_samples`, which may be fractions.

    Each is the product of a coarse and a fine rotation, which needs far fewer sines than there are bins.
    """
    bins, per_bin = size // 2 + 1, 2j * np.pi / size * np.asarray(by_samples)[..., None]
    width = math.isqrt(bins)
    coarse = np.exp(per_bin * np.arange(0, bins, width)) * np.asarray(gains)[..., None]
    fine = np.exp(per_bin * np.arange(width))
    factors = coarse.astype(np.complex64)[..., None] * fine.astype(np.complex64)[..., None, :]
    return factors.reshape(*factors.shape[:-2], -1)[..., :bins]


def whitener(spectrum_power: Samples, size: int) -> Samples:
    """Weights that flatten a spectrum in bands of 125 Hz, so that hum and loud formants do not dominate."""
    width = size // 64
    rows = spectrum_power.shape[:-1]
    levels = np.einsum("...j->...", spectrum_power[..., : 32 * width].reshape(*rows, 32, width)) / width
    levels += 1e-3 / 26 * levels[..., 2:28].sum(axis=-1, keepdims=True) + TINY
    # The bins past the last whole band get no weight.
    counts = [width] * 32 + [spectrum_power.shape[-1] - 32 * width]
    weights = np.concatenate([1 / levels, np.zeros((*rows, 1), levels.dtype)], axis=-1).repeat(
        counts, axis=-1
    )
    weights *= band(size)
    return weights


def peak_of(values: NDArray[np.floating], index: int) -> float:
    """The position of the peak at `index`, between samples, by a parabola."""
    if not 0 < index < len(values) - 1:
        return float(index)
    before, at, after = values[index - 1 : index + 2].tolist()
    curvature = before - 2 * at + after
    return index + (0.5 * (before - after) / curvature if curvature < 0 else 0.0)


def correlation(cross: Spectra, size: int, reach: int, oversampling: int = 2) -> Samples:
    """The cross-correlations for these cross-spectra, at lags from `-reach` to `reach` samples."""
    values = fft.irfft(cross, size * oversampling, norm="forward")
    steps = reach * oversampling
    return np.concatenate([values[..., -steps:], values[..., : steps + 1]], axis=-1)


def denoised(response: Samples, noise_power: float) -> Samples:
    """Fade the parts of an impulse response that barely rise above the noise of its estimate."""
    local_power = ndimage.uniform_filter1d(np.square(response), samples(0.006))
    return response * np.maximum(1 - noise_power / np.maximum(local_power, TINY), 0)


def runs(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The start and stop of each run of true values, `[runs, 2]`."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def emphasised(signal: Samples) -> Samples:
    """Pre-emphasis, which flattens speech and removes rumble. It is too short to blur a dropout's edges."""
    out = np.zeros_like(signal)
    np.subtract(signal[2:], signal[:-2], out=out[1:-1])
    return out


def shifted(signal: Samples, earlier_samples: float) -> Samples:
    """A circular shift by any fraction of a sample."""
    size = fast_size(len(signal))
    return fft.irfft(fft.rfft(signal, size) * advance(size, earlier_samples), size)[: len(signal)]
