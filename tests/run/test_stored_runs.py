"""Every later version must open, report and resume a run folder of format 1.

`format-1.zip` holds a session of 13 short chords with one file recorder, and its run folder less what can be
derived. Never write it again: when the format changes, add another beside it.
"""

import json
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from harness import run_session
from harness.cli import main
from harness.results import read_clips, read_results


@pytest.fixture
def run(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as stored:
        stored.extractall(tmp_path)
    return tmp_path / "run"


def harness(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_it_opens_and_reports(run):
    digital, phone = read_results(run).rows
    assert (digital.false_alarm.rate, phone.false_alarm.rate, phone.detection.rate) == (0.5, 0, 1)
    assert len(read_clips(run)) == 26
    assert harness("report", run, "--against", run).exit_code == 0
    assert "phone" in (run / "report.html").read_text(encoding="utf-8")


def test_it_resumes_from_its_own_takes_and_recordings(run):
    before = read_clips(run)
    assert run_session(run.parent / "session.yaml", run).exit_status == 0
    assert [take.name for take in (run / "takes").iterdir()] == ["take-001"]
    for old, new in zip(before, read_clips(run), strict=True):
        assert (new.clip_id, new.status, new.predicted) == (old.clip_id, "ok", old.predicted)
        assert new.start_s == pytest.approx(old.start_s, abs=5e-4)


@pytest.mark.parametrize(
    ("name", "command"),
    [("run.json", "run"), ("takes/take-001/take.json", "run"), ("results.json", "report")],
)
def test_a_newer_format_is_refused_and_left_alone(run, name, command):
    newer = json.dumps({"format": 1000, "unknown": "to this version"})
    (run / name).write_text(newer)
    result = harness(command, *([run.parent / "session.yaml", "--out"] if command == "run" else []), run)
    assert result.exit_code == 2
    assert f"{Path(name).name} has format 1000" in result.stderr and "Upgrade" in result.stderr
    assert (run / name).read_text() == newer
