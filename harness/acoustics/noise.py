"""The noise in a recording of sweeps: its level, its spectrum, and the signs of gain control in it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from harness.acoustics.impulse import Impulse
from harness.acoustics.profile import Weighting
from harness.acoustics.sweep import DECAY_S, Sweeps
from harness.io.audio import Samples, to_db

SETTLED_S = 1.0
"""A pause starts this long after the decay has reached the noise, so that gain control has settled."""
MIN_SWING_DB = 3


def find_pauses(impulse: Impulse, sweeps: Sweeps, decay_s: float) -> list[Samples]:
    """The opening silence, and the end of each gap once a decay that lasts `decay_s` has died away."""
    ends_s = [start_s + sweeps.sweep.duration_s for start_s in sweeps.starts_s]
    spans_s = [sweeps.quiet_s, *((end_s + decay_s + SETTLED_S, end_s + DECAY_S - 0.1) for end_s in ends_s)]
    return [pause for span_s in spans_s if (pause := impulse.heard_during(span_s)) is not None]


def gain_swing_db(impulse: Impulse, sweeps: Sweeps, pauses: list[Samples]) -> float:
    """How much more gain the recorder has in the pauses than during a sweep, or 0 if that is not clear.

    Subtracting one recorded sweep from another leaves the noise that was under them. Medians over time and
    frequency ignore passing sounds and any remains of the sweeps.
    """
    # Skip each sweep's start, which is too low for most loudspeakers, so that the gain is still high.
    heard = [impulse.heard_during((at_s + 1.5, at_s + sweeps.sweep.duration_s)) for at_s in sweeps.starts_s]
    whole = [sweep for sweep in heard if sweep is not None]
    if len(whole) < 2 or not pauses:
        return 0.0

    def speech_band(samples: Samples) -> NDArray[np.float64]:
        rate = impulse.response.sample_rate
        frequencies_hz, density = signal.welch(samples, rate, nperseg=rate // 50, average="median")
        return np.sqrt(density[(frequencies_hz >= 300) & (frequencies_hz <= 3400)]) + 1e-8

    length = min(len(whole[-2]), len(whole[-1]))
    under = speech_band((whole[-2][:length] - whole[-1][:length]) / np.float32(2**0.5))
    swing_db = min(to_db(float(np.median(speech_band(pause) / under))) for pause in pauses)
    return swing_db if swing_db >= MIN_SWING_DB else 0.0


def third_octaves_db(
    samples: Samples, sample_rate: int, centres_hz: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The level in dBFS of the third-octave band around each of `centres_hz`."""
    frequencies_hz, density = signal.welch(samples, sample_rate, nperseg=min(len(samples), sample_rate // 2))
    cumulative = np.cumsum(density, dtype=np.float64) * frequencies_hz[1]
    low, high = (np.interp(centres_hz * 2**side, frequencies_hz, cumulative) for side in (-1 / 6, 1 / 6))
    return 10 * np.log10(np.maximum(high - low, 1e-20))


def weighted_db(samples: Samples, sample_rate: int, weighting: Weighting) -> float:
    """The RMS level through a sound level meter's frequency weighting (IEC 61672), in dBFS."""

    def gain(frequency_hz: Any) -> Any:
        square = np.square(frequency_hz)
        c = square / ((square + 20.6**2) * (square + 12194.0**2))
        a = c * square / np.sqrt((square + 107.7**2) * (square + 737.9**2))
        return {"A": a, "C": c, "Z": np.ones_like(square)}[weighting]

    frequencies_hz, power = signal.periodogram(samples, sample_rate, scaling="spectrum")
    return to_db(np.sqrt(np.sum(power * (gain(frequencies_hz) / gain(1000.0)) ** 2)))
