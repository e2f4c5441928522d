"""Slow imports wait until they are needed."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        (
            "from harness.cli import main; main(['--help'], standalone_mode=False)",
            {"numpy", "pydantic", "rich"},
        ),
        ("import harness.run.job", {"torch", "sklearn", "matplotlib", "scipy.signal", "sounddevice"}),
        ("import step.detector", {"harness", "torchaudio"}),
    ],
)
def test_heavy_modules_load_only_when_needed(code, heavy):
    script = f"{code}\nimport sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert heavy.isdisjoint(loaded.splitlines()[-1].split())
