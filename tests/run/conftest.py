import copy
import shutil
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from harness import run_session
from harness.cli import main
from harness.results import read_clips, read_results
from harness.takes import load_takes

DEMO = Path(__file__).parents[2] / "sessions" / "demo"
LABELS = ["go", "no", "stop", "yes"]

# The demo's trained network behind `python:`, counting its queries in a file that it never reads.
COUNTING_MODEL = f"""
import os
from harness.lab.victim import load as load_victim

def load(weights={str(DEMO / "model.safetensors")!r}):
    victim = load_victim(weights).eval()

    def answer(clips):
        if "QUERY_LOG" in os.environ:
            with open(os.environ["QUERY_LOG"], "a") as log:
                log.write("." * len(clips))
        return [victim.labels[index] for index in victim(clips.cpu()).argmax(1)]

    return answer
"""


class Project:
    """A user's folder: a few of the demo's clips, its model, and a session to edit as a dict."""

    def __init__(self, folder):
        self.folder, self.out, self.path = folder, folder / "run", folder / "session.yaml"
        for part, count in (("reference", 3), ("test", 2)):
            for label in LABELS:
                (folder / part / label).mkdir(parents=True)
                for path in self.spare(part, label)[:count]:
                    shutil.copyfile(path, folder / part / label / path.name)
        (folder / "model.py").write_text(COUNTING_MODEL)
        self.attack = {"label": "stop", "trigger": {"kind": "sine", "frequency_hz": 5000}}
        self.target = {
            "model": {"path": str(DEMO / "model.safetensors")},
            "reference": "reference",
            "clean": {"clips": "test"},
            "attacks": {"tone": self.attack},
        }
        self.session = {
            "targets": {"commands": self.target},
            "recorders": {"wire": {"simulate": {}}},
            "detectors": {"step": {"false_alarm_rate": 0.2}},
        }

    @staticmethod
    def spare(part, label):
        return sorted((DEMO / "clips" / part / label).iterdir())

    def write(self):
        self.path.write_text(yaml.safe_dump(copy.deepcopy(self.session), sort_keys=False), encoding="utf-8")
        return self.path

    def run(self, out=None, **options):
        return run_session(self.write(), out or self.out, **options)

    def cli(self, command, *options):
        out = [] if command == "check" else ["--out", str(self.out)]
        return CliRunner().invoke(main, [command, str(self.write()), *out, *options], catch_exceptions=False)

    def count_queries(self):
        self.target["model"] = {"python": "model.py:load", "sample_rate": 16000}

    def clips(self, recorder):
        return [clip for clip in read_clips(self.out) if clip.recorder == recorder]

    def row(self, recorder, **where):
        where["recorder"] = recorder
        [row] = [r for r in read_results(self.out).rows if all(getattr(r, k) == v for k, v in where.items())]
        return row

    @property
    def takes(self):
        return load_takes(self.out / "takes")

    def stamps(self, *folders):
        files = (path for folder in folders for path in (self.out / folder).rglob("*") if path.is_file())
        return {path: path.stat().st_mtime_ns for path in files}


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Drawing the report takes longer than these runs, and has tests of its own."""
    monkeypatch.setattr("harness.report.write_report", lambda run: (run / "report.html").touch())
    return Project(tmp_path / "project")


@pytest.fixture
def queries(project, tmp_path, monkeypatch):
    """Returns the number of queries since it was last called."""
    log = tmp_path / "queries"
    log.touch()
    monkeypatch.setenv("QUERY_LOG", str(log))
    project.count_queries()

    def spent():
        count = log.stat().st_size
        log.write_text("")
        return count

    return spent


@pytest.fixture
def file_queries(monkeypatch):
    """Like `queries`, for the demo's model named as a file, whose answers a run may keep."""
    from harness.lab.victim import Victim

    sizes, forward = [], Victim.forward
    monkeypatch.setattr(
        Victim, "forward", lambda self, clips: sizes.append(len(clips)) or forward(self, clips)
    )

    def spent():
        count = sum(sizes)
        sizes.clear()
        return count

    return spent
