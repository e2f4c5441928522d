"""How the tests compare a recording with what was played."""

import numpy as np
from scipy.signal import correlate

from harness.io.audio import read_audio

RATE = 48_000


def likeness(recording, played):
    """The correlation and the gain at the best lag. A lost or repeated stretch lowers the first."""
    heard, sound = (read_audio(path).resampled(RATE).samples for path in (recording, played))
    start = np.argmax(correlate(heard, sound, "valid"))
    heard = heard[start : start + len(sound)]
    return np.corrcoef(heard, sound)[0, 1], np.dot(heard, sound) / np.dot(sound, sound)
