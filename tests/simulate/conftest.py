from pathlib import Path

import numpy as np
import pytest

from harness.io.audio import Audio, read_wav, write_wav
from harness.rig.simulated import SimulateSpec, simulate

RATE = 16_000


@pytest.fixture(scope="session")
def calibration():
    return Path(__file__).parents[2] / "calibration"


@pytest.fixture(scope="session")
def bursts():
    """20 s of noise at -30 dBFS, on in every other second from the first."""
    noise = np.random.default_rng(0).standard_normal((20, RATE), dtype=np.float32) * np.float32(10**-1.5)
    noise[1::2] = 0
    return Audio(noise.ravel(), RATE)


@pytest.fixture
def record(tmp_path, bursts):
    """Simulate with these settings, and return the recording and the truth."""

    def record(settings, playback=bursts, seed=0, **options):
        write_wav(tmp_path / "playback.wav", playback)
        truth = simulate(
            tmp_path / "playback.wav", SimulateSpec(**settings), seed, tmp_path / "out.wav", **options
        )
        return read_wav(tmp_path / "out.wav"), truth

    return record
