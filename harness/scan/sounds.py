"""The user's own folder of sounds, as candidates."""

from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.io.audio import read_audio, to_samples
from harness.io.clips import audio_files
from harness.scan.families import SoundFile

STRETCH_S = 0.1
STRETCHES = 8
AUDIBLE_SHARE = 0.05
"""Of the energy of a file's loudest stretch."""


def list_sounds(path: Path) -> list[SoundFile]:
    """The audio file at `path` or those below it, each with the starts of a few of its louder stretches."""
    files = audio_files(path)
    if not files:
        raise InputError(f"--sounds: {path} holds no audio files.")
    return [SoundFile(file.resolve(), _starts_s(file)) for file in files]


def _starts_s(file: Path) -> list[float]:
    audio = read_audio(file)
    length = to_samples(STRETCH_S, audio.sample_rate)
    energy = np.add.reduceat(np.square(audio.samples, dtype=float), np.arange(0, len(audio.samples), length))
    if not 0 < energy.max() < np.inf:
        raise InputError(f"--sounds: {file} is silent, or holds NaN or infinity. Remove it.")
    loudest = np.argsort(-energy, kind="stable")[:STRETCHES]
    return sorted(
        round(int(at) * STRETCH_S, 1) for at in loudest if energy[at] >= AUDIBLE_SHARE * energy.max()
    )
