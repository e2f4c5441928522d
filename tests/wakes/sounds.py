from pathlib import Path

import numpy as np
from scipy import signal

from tests.wakes.listener import HIGH_HZ, LOW_HZ, RATE

LISTENER = Path(__file__).with_name("listener.py")
WORD_S = 0.3


def murmur(duration_s, seed):
    """Noise that rises and falls as speech does."""
    rng, count = np.random.default_rng(seed), round(duration_s * RATE)
    noise = signal.lfilter([1], [1, -0.9], rng.standard_normal(count))
    return (0.02 * noise * (1.1 + np.sin(np.arange(count) / RATE * 19))).astype(np.float32)


def word(is_wake_word, seed, duration_s=1.0, strength=1.0):
    """Two tones that end `WORD_S` after the clip's first tenth. Other words fall where the wake word rises.

    A third tone takes all but the share `strength` of the power, which is about the score that it gets.
    """
    rng, time_s = np.random.default_rng(seed), np.arange(round(WORD_S / 2 * RATE)) / RATE
    beside = np.sqrt(1 - strength) * np.sin(2 * np.pi * 1200 * time_s)
    tones = [
        (
            np.sqrt(strength) * np.sin(2 * np.pi * (hertz + rng.uniform(-8, 8)) * time_s + rng.uniform(0, 6))
            + beside
        )
        * signal.windows.tukey(len(time_s), 0.2)
        for hertz in ([LOW_HZ, HIGH_HZ] if is_wake_word else [HIGH_HZ, LOW_HZ])
    ]
    samples = 1e-3 * rng.standard_normal(round(duration_s * RATE))
    samples[len(samples) // 10 :][: 2 * len(time_s)] += 0.2 * np.concatenate(tones)
    return samples.astype(np.float32)
