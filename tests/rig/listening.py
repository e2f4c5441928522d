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


def share_found(recording, played, piece_s=0.1):
    """The share of the played sound's pieces that lie whole somewhere in the recording."""
    heard, sound = (read_audio(path).resampled(RATE).samples for path in (recording, played))
    pieces = np.array_split(sound, round(len(sound) / RATE / piece_s))
    return np.mean([correlate(heard, piece, "valid").max() > 0.95 * piece @ piece for piece in pieces])
