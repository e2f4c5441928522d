"""Endless, seeded noise."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import fft

from harness.acoustics.levels import BAND_TOP_HZ, measure_spectrum
from harness.acoustics.loops import noise_loop
from harness.acoustics.response import Response, curve_response
from harness.acoustics.stream import BLOCK, LANES, Blocks
from harness.io.audio import Samples
from harness.io.storage import file_digest
from harness.rig.specs import NoiseSpec

PINK_DB = {10.0: -20.0, 50.0: 0.0, 500_000.0: -40.0}
"""It falls by 3 dB an octave from 50 Hz. It also falls below that, so that rumble does not count as noise."""
THIRD_OCTAVE_WIDTH = 2 ** (1 / 6) - 2 ** (-1 / 6)
OVERLAP = 4096


def noise_at(source: str | Path, level: float, sample_rate: int, rng: np.random.Generator) -> Blocks:
    """White noise, pink noise or a looped file, whose RMS below 8 kHz is `level`."""
    if isinstance(source, Path):
        samples, in_band = _measured_loop(source, file_digest(source), sample_rate)
        return _looped(samples * np.float32(level / in_band), rng)
    colour = curve_response(PINK_DB, sample_rate) if source == "pink" else Response.identity(sample_rate)
    top_hz = min(BAND_TOP_HZ, sample_rate / 2)
    power = colour.power_gains(np.linspace(0, top_hz, 4000)).mean() * top_hz / (sample_rate / 2)
    return _shaped(colour.scaled(level / np.sqrt(power)), rng)


def noise_floor(bands_db: dict[float, float], sample_rate: int, rng: np.random.Generator) -> Blocks:
    """Noise with these levels, in dBFS, in the third-octave bands around these frequencies."""
    gains_db = {
        centre_hz: level_db - 10 * np.log10(centre_hz * THIRD_OCTAVE_WIDTH / (sample_rate / 2))
        for centre_hz, level_db in bands_db.items()
    }
    return _shaped(curve_response(gains_db, sample_rate), rng)


def played_noise(noise: NoiseSpec, sample_rate: int, rng: np.random.Generator) -> Blocks:
    """A condition's noise as it is sent to a loudspeaker."""
    return _looped(noise_loop(noise.file, noise.level_db, sample_rate), rng)


@lru_cache(maxsize=2)
def _measured_loop(path: Path, digest: str, sample_rate: int) -> tuple[Samples, float]:
    """A noise file and its level below 8 kHz, kept for all takes. The `digest` tells when it has changed."""
    samples = noise_loop(path, 0, sample_rate)
    return samples, measure_spectrum(iter([samples]), sample_rate).rms(BAND_TOP_HZ)


def _looped(samples: Samples, rng: np.random.Generator) -> Blocks:
    yield samples[rng.integers(len(samples)) :]
    while True:
        yield samples


def _shaped(colour: Response, rng: np.random.Generator) -> Blocks:
    """Noise with the spectrum of `colour`, from random spectra that are cross-faded at equal power.

    This takes a third of the time of filtering. The bins are uniform, but each sample is the sum of thousands
    of them, so the noise is Gaussian.
    """
    size = fft.next_fast_len(max(BLOCK, len(colour.samples)), real=True)
    gains = np.abs(fft.rfft(colour.samples, size)) * np.float32(np.sqrt(6 * size))
    fade = np.sin(np.pi / 2 * (np.arange(OVERLAP, dtype=np.float32) + 0.5) / OVERLAP)
    tail = None
    while True:
        bins = rng.random((LANES, 2 * len(gains)), np.float32)
        bins -= np.float32(0.5)
        spectra = bins.view(np.complex64)
        spectra *= gains
        for block in fft.irfft(spectra, size, overwrite_x=True):
            if tail is not None:
                block[:OVERLAP] = block[:OVERLAP] * fade + tail * fade[::-1]
            tail = block[-OVERLAP:]
            yield block[:-OVERLAP]
