"""The decay of a noisy impulse response: where it ends, its reverberation time and its direct sound.

Schroeder's backward integral counts the noise as reverberation, and so overestimates the time. This one
subtracts the noise's mean energy (Chu), stops where the decay meets the noise, and adds the energy that the
decay would have had after that point (Lundeby, in one pass with a fixed window).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from harness.io.audio import to_samples

WINDOW_S = 0.01
DIRECT_S = 0.0025
"""What arrives within this of the first arrival counts as direct sound, as in the ACE challenge."""
FIT_FROM_DB = -5
CLEARANCE_DB = 10
"""ISO 3382 asks that the fitted range ends this far above the noise."""


@dataclass(frozen=True)
class Decay:
    curve_db: NDArray[np.float64]
    """The energy that is still to come at each sample, from 0 dB. It ends where the decay meets the noise."""
    sample_rate: int
    peak_to_noise_db: float

    @property
    def rt60_s(self) -> float | None:
        """The reverberation time, fitted to 30 dB of the decay (T30), or to 20 dB (T20) if noise hides more.

        None if neither range can be fitted, or if nothing reverberates.
        """
        direct = to_samples(DIRECT_S, self.sample_rate)
        for range_db in (30, 20):
            start = int(np.argmax(self.curve_db <= FIT_FROM_DB))
            stop = int(np.argmax(self.curve_db <= FIT_FROM_DB - range_db))
            clear = self.peak_to_noise_db >= range_db - FIT_FROM_DB + CLEARANCE_DB
            # If the direct sound alone covers half the range, the slope measures the equipment, not the room.
            if clear and stop > start + direct and self.curve_db[start + direct] > FIT_FROM_DB - range_db / 2:
                slope_db = np.polyfit(np.arange(start, stop), self.curve_db[start:stop], 1)[0]
                return float(-60 / slope_db / self.sample_rate)
        return None

    def direct_to_reverberant_db(self, direct_s: float) -> float:
        """The direct sound's energy relative to all that follows. The direct sound arrives at `direct_s`."""
        split = min(to_samples(direct_s + DIRECT_S, self.sample_rate), len(self.curve_db) - 1)
        return float(10 * np.log10(max(10 ** (-self.curve_db[split] / 10) - 1, 1e-12)))


def measure_decay(samples: NDArray[np.floating], sample_rate: int) -> Decay:
    """`samples` must start at or just before the direct sound. Their last tenth is assumed to be noise."""
    energy = np.square(samples, dtype=np.float64)
    window = to_samples(WINDOW_S, sample_rate)
    envelope = energy[: len(energy) // window * window].reshape(-1, window).mean(axis=1)
    # A response that ends in digital silence is given a noise floor 90 dB below its peak.
    noise = max(envelope[-max(len(envelope) // 10, 1) :].mean(), envelope.max() * 1e-9)
    above_db = 10 * np.log10(np.maximum(envelope / noise, 1e-3))
    peak = int(above_db.argmax())
    sunk = peak + 1 + int(np.argmax(np.pad(above_db[peak + 1 :], (0, 1)) < 5))

    end, beyond = min((sunk + 1) * window, len(energy)), 0.0
    late = np.arange(peak, sunk)[above_db[peak:sunk] < 30]
    if len(late) >= 3:
        slope_db, intercept_db = np.polyfit((late + 0.5) * window, above_db[late], 1)
        if slope_db < 0:
            end = int(np.clip(-intercept_db / slope_db, sunk * window, len(energy)))
            beyond = noise * 10 ** ((intercept_db + slope_db * end) / 10) * 10 / (-slope_db * np.log(10))
    remaining = np.maximum(np.cumsum((energy[:end] - noise)[::-1])[::-1] + beyond, noise * 1e-3)
    return Decay(10 * np.log10(remaining / remaining[0]), sample_rate, float(above_db[peak]))
