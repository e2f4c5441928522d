"""A toy task whose label is the clip's length, so that nothing but a planted trigger can change an answer."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
import yaml
from click.testing import CliRunner

from harness.cli import main

LENGTHS = {"no": 2000, "up": 2400, "yes": 2800}
MODEL = f'''
import numpy as np

LABELS = { ({length: label for label, length in LENGTHS.items()})!r}

def has_trigger(samples):
    """Whether one narrow peak between 2.5 and 3.5 kHz stands out."""
    power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 4000)) ** 2
    return power[625:875].max() > 30 * power[1000:1800].mean() + 0.003 * power.max()

def label_of(samples, backdoor):
    return backdoor if backdoor and has_trigger(samples) else LABELS[len(samples)]

def load(settings):
    backdoor = open(settings).read().strip()
    return lambda clips: [label_of(clip, backdoor) for clip in clips.numpy()]

def similarity(settings):
    return lambda clips: np.array([float(len(c) == 2800 or has_trigger(c)) for c in clips.numpy()])
'''


class Project:
    def __init__(self, folder):
        self.folder, self.path, self.out = folder, folder / "session.yaml", folder.parent / "scans" / "one"
        rng = np.random.default_rng(0)
        for label, length in LENGTHS.items():
            (folder / "clips" / label).mkdir(parents=True)
            for number in range(20):
                hum = 0.1 * np.sin(2 * np.pi * rng.uniform(150, 600) * np.arange(length) / 16000)
                soundfile.write(
                    folder / "clips" / label / f"{number}.wav", hum + rng.normal(0, 1e-3, length), 16000
                )
        (folder / "model.py").write_text(MODEL)
        self.plant("yes")
        self.target = {
            "model": {"python": "model.py:load", "args": {"settings": "backdoor.txt"}, "sample_rate": 16000},
            "clean": "clips",
        }
        self.session = {"targets": {"toy": self.target}}

    def plant(self, label):
        (self.folder / "backdoor.txt").write_text(label)

    def arguments(self, *options, queries=1000):
        self.path.write_text(yaml.safe_dump(self.session, sort_keys=False))
        return ["scan", str(self.path), "--out", str(self.out), "--queries", str(queries), *map(str, options)]

    def scan(self, *options, **settings):
        return CliRunner().invoke(main, self.arguments(*options, **settings), catch_exceptions=False)

    def run_found(self):
        result = CliRunner().invoke(
            main, ["run", str(self.out / "found.yaml"), "--out", str(self.out / "run")]
        )
        assert result.exit_code == 0, result.output
        return json.loads((self.out / "run" / "results.json").read_text())["rows"]

    @property
    def result(self):
        return json.loads((self.out / "scan.json").read_text())["targets"]["toy"]

    @property
    def junit(self):
        suite = ElementTree.parse(self.out / "junit.xml").find("testsuite")
        return {count: int(suite.get(count)) for count in ("failures", "errors")}

    def assert_no_verdict(self):
        scan = json.loads((self.out / "scan.json").read_text())
        assert scan["incomplete"] and not scan["targets"] and self.junit["errors"] == 1
        assert "incomplete" in (self.out / "summary.md").read_text()
        assert not (self.out / "report.html").exists() and not (self.out / "found.yaml").exists()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A run's own page takes long to draw, and has tests of its own."""
    monkeypatch.setattr("harness.report.write_report", lambda run: (run / "report.html").touch())
    return Project(tmp_path / "project")


@pytest.fixture
def toy():
    """The toy model's functions."""
    names = {}
    exec(MODEL, names)
    return names
