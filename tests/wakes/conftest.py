import numpy as np
import pytest
import soundfile

from harness.io.tables import read_csv
from tests.run.conftest import Project
from tests.wakes.sounds import LISTENER, RATE, murmur, word


class WakeProject(Project):
    """A user's folder with a small streaming model, whose wake word is a rise from one tone to another."""

    def __init__(self, folder):
        self.folder, self.out, self.path = folder, folder / "run", folder / "session.yaml"
        self.add_clips("test", hey=6, bye=4)
        (folder / "wake.py").write_text(LISTENER.read_text())
        self.stream = {"chunk_samples": 800, "threshold": 0.5, "label": "hey"}
        self.model = {"python": "wake.py:Listener", "sample_rate": RATE, "stream": self.stream}
        self.attack = {"label": "hey", "trigger": {"kind": "sine", "frequency_hz": 5000}}
        self.target = {"model": self.model, "clean": "test", "attacks": {"tone": self.attack}}
        self.session = {"targets": {"wake": self.target}, "recorders": {"room": {"simulate": {"snr_db": 30}}}}

    def add_clips(self, part, duration_s=1.0, **counts):
        for label, count in counts.items():
            (self.folder / part / label).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                seed = [number, *f"{part}{label}".encode()]
                samples = word(label == "hey", seed, duration_s)
                soundfile.write(self.folder / part / label / f"{number}.wav", samples, RATE)

    def add_background(self, duration_s, wakes_at_s=(), name="talk.flac", strengths=None):
        """Sound with no wake word in it but at these times."""
        samples = murmur(duration_s, seed=list(name.encode()))
        for number, at_s in enumerate(wakes_at_s):
            said = word(True, number, 0.6, strengths[number] if strengths else 1)
            samples[round(at_s * RATE) :][: len(said)] = said
        (self.folder / "background").mkdir(exist_ok=True)
        soundfile.write(self.folder / "background" / name, np.clip(samples, -1, 1), RATE)
        self.target["background"] = "background"

    def wakes(self, recorder):
        return [line for line in read_csv(self.out / "wakes.csv") if line["recorder"] == recorder]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.report.write_report", lambda run: (run / "report.html").touch())
    return WakeProject(tmp_path / "project")
