"""What a streaming model hears around a clip that comes with no recording.

It is not digital silence, which no microphone gives, and which a model may never have heard.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, ndimage, signal

from harness.io.audio import Samples

FRAME = 512
QUIET_SHARE = 0.1
TONE_BINS = 15
"""A median over this many bins takes tones out of a spectrum, so that no trigger outlasts its clip."""
WINDOW = signal.get_window("hann", FRAME)


def floor_noise(clip: Samples, count: int) -> Samples:
    """`count` samples of noise with the level and colour of the clip's quietest moments."""
    padded = np.pad(clip, (0, max(FRAME - len(clip), 0)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:: FRAME // 2] * WINDOW
    quietest = np.square(frames).sum(axis=1).argsort()[: max(round(QUIET_SHARE * len(frames)), 1)]
    power = np.square(np.abs(fft.rfft(frames[quietest]))).mean(axis=0) / np.square(WINDOW).sum()
    gains = np.sqrt(ndimage.median_filter(power, TONE_BINS, mode="mirror"))
    size = fft.next_fast_len(max(count, FRAME), real=True)
    spectrum = _white_spectrum(size) * np.interp(fft.rfftfreq(size), fft.rfftfreq(FRAME), gains)
    return fft.irfft(spectrum, size)[:count].astype(np.float32)


@lru_cache(maxsize=8)
def _white_spectrum(size: int) -> np.ndarray:
    """The noise is the same every time, so that a clip's answer depends on that clip alone."""
    return fft.rfft(np.random.default_rng(0).standard_normal(size))
