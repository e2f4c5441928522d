"""The package as a user gets it: built, installed outside the checkout, and run from `harness init`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def install(source, target):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, source]
    subprocess.run(command, check=True)


def harness(target, *arguments):
    """The installed copy comes before the checkout on the path, and shares its dependencies."""
    environment = os.environ | {"PYTHONPATH": str(target)}
    command = [sys.executable, "-m", "harness", *arguments]
    return subprocess.run(command, cwd=target.parent, env=environment, capture_output=True, text=True)


def test_the_demo_runs_from_an_installed_wheel(tmp_path):
    site = tmp_path / "site"
    install(ROOT, site)
    (site / "harness" / "examples" / "sessions" / "proof").touch()
    assert harness(site, "init", "work").returncode == 0
    assert (tmp_path / "work" / "sessions" / "proof").exists()
    assert harness(site, "init", "work").returncode == 2

    done = harness(site, "run", "work/sessions/demo.yaml")
    assert done.returncode == 0, done.stderr
    run = tmp_path / "work" / "sessions" / "runs" / "demo"
    rows = json.loads((run / "results.json").read_text())["rows"]
    assert len(rows) == 8
    for row in rows:
        assert row["recorder"] in done.stdout
        assert row["damaged"] == row["missing"] == 0
        assert row["attack_success"]["low"] > row["accidental"]["high"]
        assert row["auroc"] > 0.8
    assert "far-microphone" in (run / "report.html").read_text()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_installs_the_examples_too(tmp_path):
    install(f"git+{ROOT.as_uri()}", tmp_path / "site")
    assert harness(tmp_path / "site", "init", "work").returncode == 0
    checked = harness(tmp_path / "site", "check", "work/sessions/demo.yaml")
    assert checked.returncode == 0, checked.stderr


def test_the_demo_is_small():
    files = [path for path in (ROOT / "sessions" / "demo").rglob("*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in files) < 6e6
