"""What `harness calibrate` plays: quiet for the noise floor, pink noise for a level meter, three sweeps.

The sweeps are exponential (Farina), so a loudspeaker's distortion falls before the impulse response and is
cut off. The gaps between them carry a code, so a recording of another calibration is not mistaken for this.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import fft, signal

from harness.acoustics.fades import faded
from harness.acoustics.response import curve_response
from harness.errors import InputError
from harness.io.audio import Audio, Samples, read_channels, to_gain, to_samples

SAMPLE_RATE = 48_000
LOW_HZ, HIGH_HZ = 20, 23_000
QUIET_S, PINK_S, SWEEP_S = 3.0, 6.0, 5.0
DECAY_S = 3.0
"""The shortest silence after a sweep, and so the longest impulse response that can be measured."""
CODE_STEP_S, CODE_STEPS = 0.1, 16
METER_DB = {20.0: -30.0, 100.0: 0.0, 3200.0: -15.0, 6400.0: -50.0}
"""Pink from 100 Hz to 3.2 kHz, so that the meter and a narrow-band recorder hear the same sound."""
MAX_SWEEP_S = 60

Span = tuple[float, float]


@dataclass(frozen=True)
class Sweeps:
    """A playback, and where its parts lie in it."""

    playback: Audio
    sweep: Audio
    starts_s: tuple[float, ...]
    quiet_s: Span
    pink_s: Span | None = None

    @property
    def end_s(self) -> float:
        """When the last sweep has died away."""
        return self.starts_s[-1] + self.sweep.duration_s + DECAY_S


def make_sweeps(peak_db: float, code: int) -> Sweeps:
    """The playback with a peak of `peak_db` dBFS. `code` sets the gaps between its sweeps."""
    sweep = _exponential_sweep() * np.float32(to_gain(peak_db))
    pink = _meter_noise() * np.float32(to_gain(peak_db))
    starts_s = [QUIET_S + PINK_S + DECAY_S]
    for digit in (code % CODE_STEPS, code // CODE_STEPS % CODE_STEPS):
        starts_s.append(starts_s[-1] + SWEEP_S + DECAY_S + digit * CODE_STEP_S)
    playback = np.zeros(to_samples(starts_s[-1] + SWEEP_S + DECAY_S + 0.5, SAMPLE_RATE), np.float32)
    for start_s, part in [(QUIET_S, pink), *((start_s, sweep) for start_s in starts_s)]:
        playback[to_samples(start_s, SAMPLE_RATE) :][: len(part)] = part
    # The first half of the noise wakes a sleeping loudspeaker and lets gain control settle.
    pink_s = (QUIET_S + PINK_S / 2, QUIET_S + PINK_S - 0.1)
    quiet_s = (0.5, QUIET_S - 0.1)
    return Sweeps(Audio(playback, SAMPLE_RATE), Audio(sweep, SAMPLE_RATE), tuple(starts_s), quiet_s, pink_s)


def read_sweep(path: Path) -> Sweeps:
    """One sweep that another program made and played. The seconds before it stand for the noise floor."""
    channels, sample_rate = read_channels(path)
    # One loudspeaker plays one channel, and the others are often silent.
    audio = Audio(channels[np.square(channels).sum(axis=1).argmax()], sample_rate).resampled(SAMPLE_RATE)
    sounding = np.flatnonzero(np.abs(audio.samples) > 1e-4 * np.abs(audio.samples).max())
    if not len(sounding) or not 0.5 <= (sounding[-1] - sounding[0]) / SAMPLE_RATE <= MAX_SWEEP_S:
        raise InputError(f"{path} must hold one sweep, of 0.5 to {MAX_SWEEP_S} s.")
    sweep = Audio(audio.samples[sounding[0] : sounding[-1] + 1], SAMPLE_RATE)
    start_s = float(sounding[0] / SAMPLE_RATE)
    return Sweeps(audio, sweep, (start_s,), (start_s - 2.1, start_s - 0.1))


def deconvolve(recorded: Samples, sweep: Audio) -> Samples:
    """The impulse response that turns `sweep` into `recorded`, aligned with `recorded`.

    This is spectral division. The divisor has a lower limit, for the frequencies that the sweep lacks.
    """
    size = fft.next_fast_len(len(recorded) + len(sweep.samples), real=True)
    played = fft.rfft(sweep.samples, size)
    power = np.square(np.abs(played))
    cumulative = np.cumsum(power, dtype=np.float64)
    near_top = slice(*np.searchsorted(cumulative, cumulative[-1] * np.array([0.95, 0.98])) + np.array([0, 1]))
    inverse = played.conj() / np.maximum(power, power[near_top].mean() / 4)
    return fft.irfft(fft.rfft(recorded, size) * inverse, size)[: len(recorded)]


def _exponential_sweep() -> Samples:
    times_s = np.arange(to_samples(SWEEP_S, SAMPLE_RATE)) / SAMPLE_RATE
    sweep = signal.chirp(times_s, LOW_HZ, SWEEP_S, HIGH_HZ, "logarithmic", phi=-90)
    return faded(sweep, SAMPLE_RATE, 0.2, 0.005, offset=0).astype(np.float32)


def _meter_noise() -> Samples:
    """Pink noise with a peak of 1. It fades in, so that a loudspeaker at full volume gives some warning."""
    white = np.random.default_rng(0).standard_normal(to_samples(PINK_S, SAMPLE_RATE), dtype=np.float32)
    pink = signal.fftconvolve(white, curve_response(METER_DB, SAMPLE_RATE).samples)[: len(white)]
    clipped = np.clip(pink / (3.5 * pink.std()), -1, 1)
    return faded(clipped, SAMPLE_RATE, 1.0, 0.05, offset=0).astype(np.float32)
