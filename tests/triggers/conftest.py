import numpy as np
import pytest
import soundfile
from pydantic import TypeAdapter

from harness.io.audio import Audio
from harness.triggers import TriggerSpec

MINE = """
import numpy as np

def hum(samples, sample_rate, level=0.1):
    samples += level * np.sin(2 * np.pi * 100 * np.arange(len(samples)) / sample_rate)
    return samples
"""


@pytest.fixture
def trigger(tmp_path):
    """Builds a trigger as a session would, beside room.wav, noise.wav and mine.py."""
    rng = np.random.default_rng(0)
    tail = 0.05 * rng.normal(size=2000) * np.geomspace(1, 0.01, 2000)
    soundfile.write(tmp_path / "room.wav", np.r_[np.zeros(50), 0.9, tail], 16000)
    soundfile.write(tmp_path / "noise.wav", rng.normal(0, 0.1, 16000), 16000)
    (tmp_path / "mine.py").write_text(MINE)
    adapter = TypeAdapter(TriggerSpec)
    return lambda **settings: adapter.validate_python(settings, context={"folder": tmp_path})


@pytest.fixture
def word():
    """A vowel at 170 Hz, with a tenth of a second of silence on either side."""
    pulses = np.diff(np.floor(np.arange(4801) * 170 / 16000))
    bins_hz = np.fft.rfftfreq(len(pulses), 1 / 16000)
    tract = sum(1 / (1 + ((bins_hz - formant) / 200) ** 2) for formant in (600, 1700))
    vowel = np.fft.irfft(np.fft.rfft(pulses) * tract)
    return Audio(np.pad(0.05 * vowel / vowel.std(), 1600).astype(np.float32), 16000)
