"""Imports run one way, and the slow ones wait until they are needed."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "harness"


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "harness":
            yield from (f"{node.module}.{name.name}".split(".")[1] for name in node.names)


def test_the_parts_of_harness_import_one_another_in_no_circle():
    parts = graphlib.TopologicalSorter()
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        parts.add(part, *set(imported_parts(path)) - {part})
    order = list(parts.static_order())
    assert order.index("audio") < order.index("run") < order.index("cli")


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
