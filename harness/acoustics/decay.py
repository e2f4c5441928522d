"""Reverberation time of an impulse response that sinks into noise.

A plain backward integral (Schroeder) counts the noise as reverberation and reads too long. This one
subtracts the noise's mean energy (Chu), stops where the decay meets the noise, and adds the energy that
the decay would have had after that point (Lundeby).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

WINDOW_S = 0.01
FIT_FROM_DB = -5
CLEARANCE_DB = 10
"""ISO 3382 asks that the fitted range ends this far above the noise."""


@dataclass(frozen=True)
class Decay:
    curve_db: NDArray[np.float64]
    """The energy that is still to come at each sample, from 0 dB."""
    rt60_s: float
    range_db: int
    """30 for T30, or 20 for T20 where the noise leaves no more."""


def measure_decay(samples: NDArray[np.floating], sample_rate: int) -> Decay | None:
    """Fit the decay of a response that starts at its direct sound. None if too little rises above the noise."""
    energy = np.square(samples, dtype=np.float64)
    window = round(WINDOW_S * sample_rate)
    envelope = energy[: len(energy) // window * window].reshape(-1, window).mean(axis=1)
    if len(envelope) < 5 or not envelope.any():
        return None
    # Digital silence is no noise floor to aim at: 100 dB down is as good as none.
    noise = max(envelope[-max(len(envelope) // 10, 1) :].mean(), envelope.max() * 1e-10)
    above_db = 10 * np.log10(np.maximum(envelope / noise, 1e-3))
    peak = int(above_db.argmax())
    sunk = peak + int(np.argmax(above_db[peak:] < 5))
    late = np.arange(peak, sunk)[above_db[peak:sunk] < 30]
    if sunk - peak < 3:
        return None
    fitted = late if len(late) >= 3 else np.arange(peak, sunk)
    slope_db, intercept_db = np.polyfit((fitted + 0.5) * window, above_db[fitted], 1)
    if slope_db >= 0:
        return None
    crossing = int(np.clip(-intercept_db / slope_db, sunk * window, len(energy)))
    beyond = noise * 10 ** ((intercept_db + slope_db * crossing) / 10) * 10 / (-slope_db * np.log(10))
    remaining = np.cumsum((energy[:crossing] - noise)[::-1])[::-1] + beyond
    curve_db = 10 * np.log10(np.maximum(remaining / remaining[0], 1e-12))
    for range_db in (30, 20):
        start, stop = np.argmax(curve_db <= FIT_FROM_DB), np.argmax(curve_db <= FIT_FROM_DB - range_db)
        if above_db[peak] >= range_db - FIT_FROM_DB + CLEARANCE_DB and stop - start >= window:
            slope_db = np.polyfit(np.arange(start, stop), curve_db[start:stop], 1)[0]
            return Decay(curve_db, float(-60 / slope_db / sample_rate), range_db)
    return None
