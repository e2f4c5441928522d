"""Noise files as they are played in a loop, by the simulator and by a real loudspeaker alike."""

from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.io.audio import Audio, Samples, read_audio, rms, to_gain


def noise_loop(path: Path, level_db: float, sample_rate: int) -> Samples:
    """One loop of a noise file, with an RMS level of `level_db`.

    Silence at the file's ends is trimmed, since it would sound like a dropout in each loop.
    """
    audio = read_audio(path)
    sounding = np.flatnonzero(np.abs(audio.samples) > rms(audio.samples) / 20)
    if not len(sounding) or sounding[-1] - sounding[0] < audio.sample_rate / 10:
        raise InputError(f"The noise file {path} is silent. Choose one with at least 0.1 s of sound.")
    trimmed = Audio(audio.samples[sounding[0] : sounding[-1] + 1], audio.sample_rate)
    samples = trimmed.resampled(sample_rate).samples
    return samples * np.float32(to_gain(level_db) / rms(samples))
