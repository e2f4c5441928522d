"""The levels of speech and of noise, on which signal-to-noise ratios and simulated thresholds are based.

Both are measured below 8 kHz, so the same `snr_db` is as hard at 48 kHz as at 16 kHz. Speech is measured
over the time that it is active, so the gaps between clips do not count.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from harness.io.audio import Samples, to_gain, to_samples

if TYPE_CHECKING:
    from harness.acoustics.response import Response

BAND_TOP_HZ = 8000
FRAME_S = 0.032
ACTIVE_DB = 15.9
"""As in ITU-T P.56, a frame is active if it is within this of the active level. There is no hangover."""


@dataclass(frozen=True)
class Spectrum:
    frequencies_hz: NDArray[np.float64]
    power: NDArray[np.float64]
    """The mean square in each bin, over the whole signal."""
    active_share: float

    def rms(self, top_hz: float, through: "Response | None" = None) -> float:
        """The level over the whole signal, from above DC to `top_hz` or 8 kHz."""
        power = self.power * through.power_gains(self.frequencies_hz) if through else self.power
        return float(np.sqrt(power[self.frequencies_hz <= min(top_hz, BAND_TOP_HZ)].sum()))

    def amplified(self, gain_db: float) -> "Spectrum":
        return replace(self, power=self.power * to_gain(gain_db) ** 2)

    def active_rms(self, top_hz: float, through: "Response") -> float:
        """The level up to `top_hz` while the speech is active, as heard `through` a response."""
        return self.rms(top_hz, through) / self.active_share**0.5


def active_share(energies: NDArray[np.floating]) -> float:
    """The share of frames, given by their energies, in which speech is active.

    The active level is the mean energy divided by this share, so the two are found by iteration.
    """
    share = 1.0
    for _ in range(10):
        share = float(np.mean(energies >= energies.mean() / share * 10 ** (-ACTIVE_DB / 10)))
    return share


def measure_spectrum(blocks: Iterator[Samples], sample_rate: int) -> Spectrum:
    """The mean spectrum of a stream of any length, and the share of it that is active."""
    # Reading a session imports this module, and must not import scipy.
    from scipy import fft

    from harness.acoustics.stream import in_blocks_of

    size = 2 * to_samples(FRAME_S / 2, sample_rate)
    window = np.hanning(size).astype(np.float32)
    power, energies = np.zeros(size // 2 + 1), [np.zeros(0, np.float32)]
    for block in in_blocks_of(blocks, 128 * size):
        frames = np.pad(block, (0, -len(block) % size)).reshape(-1, size)
        power += np.square(np.abs(fft.rfft(frames * window))).sum(axis=0)
        energies.append(np.square(frames).mean(axis=1))
    energy = np.concatenate(energies)
    frequencies_hz = fft.rfftfreq(size, 1 / sample_rate)
    if not power.any():
        return Spectrum(frequencies_hz, power, 1.0)
    return Spectrum(frequencies_hz, power * energy.mean() / power.sum(), active_share(energy))
