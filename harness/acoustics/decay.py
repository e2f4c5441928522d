"""The decay of an impulse response that sinks into noise: its end, its reverberation time, its direct share.

A plain backward integral (Schroeder) counts the noise as reverberation and reads too long. This one
subtracts the noise's mean energy (Chu), stops where the decay meets the noise, and adds the energy that
the decay would have had after that point (Lundeby, in one pass with a fixed window).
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
        """From T30, or T20 where the noise leaves no more. None if neither fits, or there is no room."""
        direct = to_samples(DIRECT_S, self.sample_rate)
        for range_db in (30, 20):
            start = int(np.argmax(self.curve_db <= FIT_FROM_DB))
            stop = int(np.argmax(self.curve_db <= FIT_FROM_DB - range_db))
            clear = self.peak_to_noise_db >= range_db - FIT_FROM_DB + CLEARANCE_DB
            # Where the direct sound spans half the range, the slope is that of the equipment's ringing.
            if clear and stop > start + direct and self.curve_db[start + direct] > FIT_FROM_DB - range_db / 2:
                slope_db = np.polyfit(np.arange(start, stop), self.curve_db[start:stop], 1)[0]
                return float(-60 / slope_db / self.sample_rate)
        return None

    def direct_to_reverberant_db(self, direct_s: float) -> float:
        split = min(to_samples(direct_s + DIRECT_S, self.sample_rate), len(self.curve_db) - 1)
        return float(10 * np.log10(max(10 ** (-self.curve_db[split] / 10) - 1, 1e-12)))


def measure_decay(samples: NDArray[np.floating], sample_rate: int) -> Decay:
    """The response starts at or just before its direct sound, and its last tenth is taken for noise."""
    energy = np.square(samples, dtype=np.float64)
    window = to_samples(WINDOW_S, sample_rate)
    envelope = energy[: len(energy) // window * window].reshape(-1, window).mean(axis=1)
    # Digital silence is no floor for a decay to meet, and 90 dB down is as good as gone.
    noise = max(envelope[-max(len(envelope) // 10, 1) :].mean(), envelope.max() * 1e-9)
    above_db = 10 * np.log10(np.maximum(envelope / noise, 1e-3))
    peak = int(above_db.argmax())
    sunk = peak + 1 + int(np.argmax(np.append(above_db[peak + 1 :], 0) < 5))

    end, beyond = min((sunk + 1) * window, len(energy)), 0.0
    late = np.arange(peak, sunk)[above_db[peak:sunk] < 30]
    if len(late) >= 3:
        slope_db, intercept_db = np.polyfit((late + 0.5) * window, above_db[late], 1)
        if slope_db < 0:
            end = int(np.clip(-intercept_db / slope_db, sunk * window, len(energy)))
            beyond = noise * 10 ** ((intercept_db + slope_db * end) / 10) * 10 / (-slope_db * np.log(10))
    remaining = np.maximum(np.cumsum((energy[:end] - noise)[::-1])[::-1] + beyond, noise * 1e-3)
    return Decay(10 * np.log10(remaining / remaining[0]), sample_rate, float(above_db[peak]))
