from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from harness.bench.figures import figures
from harness.bench.plan import Plan
from harness.bench.trial import Outcome
from harness.io.tables import read_csv
from harness.io.yaml import load_yaml

ROOT = Path(__file__).parents[2]
TONE = {"kind": "sine", "frequency_hz": 5000, "duration_s": 0.5}
HEADER = (
    "task,model,attack,channel,detector,seed,accuracy,attack_success,auroc,eer,detection,false_alarm,queries"
)


@pytest.fixture
def plan(toy):
    data = {"task": "commands", "clips": str(toy / "words"), "clip_s": 0.5}
    files = {"loudspeaker": "speaker.wav", "room": "room.wav", "noise": "noise.wav"}
    return {
        "false_alarm_rate": 0.2,
        "attacks": {"sinetone": {"trigger": TONE}},
        "channels": {"air": {key: str(toy / name) for key, name in files.items()} | {"noise_db": -50}},
        "experiments": [
            {
                "recipe": {"data": data, "width": 16, "steps": 60, "poison_steps": 100},
                "label": "stop",
                "attacks": ["none", "sinetone"],
                "detectors": {"digital": ["paper", "step", "strip"], "air": ["step"]},
            }
        ],
    }


def test_tiny_bench_end_to_end_and_resumed(plan, cache, tmp_path, harness):
    target = {
        "model": {"path": "inputs/commands-xvector-sinetone.safetensors"},
        "reference": "inputs/commands/reference.csv",
        "clean": {"clips": "inputs/commands/clean.csv", "count": 6},
        "attacks": {"tone": {"label": "stop", "count": 3, "trigger": TONE}},
    }
    session = {"targets": {"tone": target}, "detectors": {"step": {"false_alarm_rate": 0.2}}}
    (tmp_path / "room.yaml").write_text(yaml.safe_dump(session))
    (tmp_path / "plan.yaml").write_text(
        yaml.safe_dump(plan | {"room": {"session": "room.yaml", "inputs": "inputs"}})
    )
    out = tmp_path / "out"
    command = "lab", "bench", tmp_path / "plan.yaml", "--out", out, "--cache", cache

    assert harness(*command, "--only", "*-sinetone", "--detector", "paper").exit_code == 0
    assert len(list(read_csv(out / "detection.csv"))) == 1
    finished = {path: path.stat().st_mtime_ns for path in cache.rglob("*.*")}
    result = harness(*command)
    assert result.exit_code == 0, result.output
    assert finished == {path: path.stat().st_mtime_ns for path in finished}

    assert (out / "detection.csv").read_text().splitlines()[0] == HEADER
    rows = {(row["attack"], row["channel"], row["detector"]): row for row in read_csv(out / "detection.csv")}
    assert len(rows) == 8
    assert rows["none", "air", "step"]["auroc"] == ""
    for channel, method in (("digital", "paper"), ("air", "step")):
        row = rows["sinetone", channel, method]
        assert float(row["attack_success"]) > 0.9 and float(row["auroc"]) > 0.8
    assert float(rows["sinetone", "digital", "paper"]["queries"]) == 27
    assert "(97.5)" in (out / "tables.md").read_text()
    assert (out / "room" / "report.html").exists()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"attacks": ["sinetnoe"]}, [], "Did you mean `sinetone`?"),
        ({"attacks": ["none", "none"]}, [], "listed twice"),
        ({"detectors": {"water": ["step"]}}, [], "no channel `water`"),
        ({"detectors": {"air": ["stirp"]}}, [], "Did you mean `strip`?"),
        ({"label": "halt"}, [], "no label `halt`"),
        ({}, ["--only", "speakers-*"], "matches no victim"),
        ({}, ["--detector", "neo"], "is not planned"),
    ],
)
def test_mistakes_exit_2_before_training(plan, tmp_path, harness, changes, options, message):
    plan["experiments"][0] |= changes
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    result = harness("lab", "bench", tmp_path / "plan.yaml", "--cache", tmp_path / "cache", *options)
    assert result.exit_code == 2 and message in result.output
    assert not (tmp_path / "cache").exists()


def test_figures_count_only_successful_attacks():
    clips = {"reference": [], "clean": [SimpleNamespace(label=label) for label in ("up", "up", "up", "stop")]}
    trial = SimpleNamespace(clips=clips, case=SimpleNamespace(label="stop"))
    outcomes = {
        "clean": Outcome(["up", "up", "stop", "stop"], [0, 1, 2, 5], [False] * 3 + [True], [2, 2, 2, 6]),
        "target": Outcome(["stop"], [5], [True], [6]),
        "triggered": Outcome(["stop", "stop", "up"], [9, 3, -1], [True, False, False], [9] * 3),
    }
    row = figures(trial, outcomes, ["up", "up", "up", "stop"])
    expected = {"accuracy": 0.75, "unpoisoned_accuracy": 1, "attack_success": 2 / 3, "accidental": 1 / 3}
    expected |= {"detection": 0.5, "false_alarm": 0.25, "target_false_alarm": 1, "auroc": 7 / 8, "queries": 3}
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert row["auroc_low"] < row["auroc"] < row["auroc_high"]


def test_the_stored_results_cover_the_plan(data):
    plan = load_yaml(ROOT / "sessions/recipes/bench.yaml", Plan)
    planned = {
        (*case.name.split("-", 2), channel, method, str(case.recipe.seed))
        for case in plan.cases()
        for channel, methods in case.detectors.items()
        for method in methods
    }
    assert {tuple(row.values())[:6] for row in read_csv(ROOT / "benchmarks/results/details.csv")} == planned
