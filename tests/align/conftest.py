"""Takes of speech-like clips, and recordings of them through the real simulator."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import soundfile

from harness.io.audio import Audio, read_wav
from harness.rig.simulated import SimulateSpec, Truth, simulate
from harness.takes import Source, Take, write_takes


def babble(seed, duration_s=1.0, sample_rate=16000):
    """Syllables with a gliding pitch and three formants, over a faint hiss."""
    rng = np.random.default_rng(seed)
    samples = 2e-4 * rng.standard_normal(round(duration_s * sample_rate))
    start_s = rng.uniform(0.05, 0.3) * min(duration_s, 1)
    while (length_s := min(rng.uniform(0.15, 0.35), 0.9 * duration_s - start_s)) > 0.04:
        position = np.linspace(0, 1, int(length_s * sample_rate))
        phase = np.cumsum(rng.uniform(100, 220) * (1 + rng.uniform(-0.2, 0.2) * position)) / sample_rate
        pulses = np.diff(np.floor(phase), prepend=0) + 0.01 * rng.standard_normal(len(phase))
        hz = np.fft.rfftfreq(len(pulses), 1 / sample_rate)
        formants_hz = rng.uniform((300, 1000, 2300), (800, 2000, 3000))
        response = sum(500 / centre / (1 + 1j * (hz - centre) / 60) for centre in formants_hz)
        syllable = np.fft.irfft(np.fft.rfft(pulses) * response, len(pulses)) * np.sin(np.pi * position) ** 0.7
        first = int(start_s * sample_rate)
        samples[first : first + len(syllable)] += syllable * rng.uniform(0.05, 0.1) / syllable.std()
        start_s += length_s + rng.uniform(0.02, 0.25)
    return Audio(samples.astype(np.float32), sample_rate)


@dataclass
class Recording:
    path: Path
    take: Take
    truth: Truth

    @property
    def samples(self):
        return read_wav(self.path).samples

    def errors_ms(self, alignment, shift_s=0.0):
        """The start error of each `ok` clip, by its number in the take."""
        ok = {p.clip_id: p for p in alignment.placements if p.status == "ok" and p.take == self.take.name}
        return {
            number: 1000 * abs(ok[slot.clip_id].start_s - shift_s - self.truth.recording_time(slot.start_s))
            for number, slot in enumerate(self.take.slots)
            if slot.clip_id in ok
        }

    def at(self, clip, after_s=0.0):
        """The sample at which a clip starts, plus some time."""
        at_s = self.truth.recording_time(self.take.slots[clip].start_s + after_s)
        return round(at_s * self.truth.sample_rate)


class Studio:
    def __init__(self, folder):
        self.folder = folder
        self.numbers = count()

    babble = staticmethod(babble)

    def path(self, suffix=""):
        return self.folder / f"{next(self.numbers)}{suffix}"

    def sources(self, clips):
        if isinstance(clips, int):
            clips = [babble(seed) for seed in range(clips)]
        return [
            Source(f"clip-{number}", f"{number}.wav", clip.duration_s, lambda clip=clip: clip)
            for number, clip in enumerate(clips)
        ]

    def takes(self, clips, folder=None, **options):
        options = {"condition": "default", "sample_rate": 16000, "gain_db": -6} | options
        return write_takes(folder or self.path(), self.sources(clips), **options)

    def room(self, seed=0, rt60_s=0.4, direct_db=0.0):
        """An impulse response: the direct sound, then a diffuse tail that is `direct_db` weaker."""
        time_s = np.arange(int(rt60_s * 16000)) / 16000
        tail = np.random.default_rng(seed).standard_normal(len(time_s)) * 1e-3 ** (time_s / rt60_s)
        tail[:100] = 0
        tail *= 10 ** (-direct_db / 20) / np.linalg.norm(tail)
        tail[50] = 1
        return self.save(tail / 2)

    def record(self, take, seed=0, level_db=0.0, **channel):
        path = self.path(".wav")
        truth = simulate(take.playback, SimulateSpec(**channel), seed, path, level_db=level_db)
        return Recording(path, take, truth)

    def save(self, samples, sample_rate=16000, subtype="FLOAT"):
        soundfile.write(path := self.path(".wav"), samples, sample_rate, subtype)
        return path


@pytest.fixture(scope="session")
def studio(tmp_path_factory):
    return Studio(tmp_path_factory.mktemp("studio"))


@pytest.fixture(scope="session")
def take(studio):
    return studio.takes(12)[0]


@pytest.fixture(scope="session")
def air(studio):
    """The settings of an ordinary room and recorder."""
    return {"room": studio.room(), "snr_db": 20, "drift_ppm": 80, "latency_s": 0.7}


@pytest.fixture(scope="session")
def recording(studio, take, air):
    return studio.record(take, **air)
