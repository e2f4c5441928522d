import re
from pathlib import Path

import pytest
import yaml
from sklearn.metrics import roc_auc_score

from harness.bench.figures import spread
from harness.bench.plan import BenchPlan
from harness.bench.tables import paper_tables
from harness.config.session import load_session
from harness.io.tables import read_csv
from harness.io.yaml import load_yaml
from harness.results import read_clips, read_results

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
    assert (out / "room" / "report.html").exists()

    # The figures are those of an ordinary run, whose takes went through the simulator and the aligner.
    run, ours = out / "runs/01-commands-xvector-16000hz-air", rows["sinetone", "air", "step"]
    assert all(health.ok and health.offset_s is not None for health in read_results(run).health)
    cell = "commands-xvector-sinetone-seed0", "air"
    clips = [
        c for c in read_clips(run) if (c.target, c.recorder) == cell and (c.role == "clean" or c.success)
    ]
    auroc = roc_auc_score([clip.role == "triggered" for clip in clips], [clip.score for clip in clips])
    assert float(ours["auroc"]) == pytest.approx(auroc, abs=1e-4)
    tables = (out / "tables.md").read_text()
    for channel, method, title, theirs in (
        ("digital", "paper", "STEP as published", " (97.5)"),
        ("air", "step", "Learned STEP (ours)", ""),
    ):
        start = re.escape(f"| commands | xvector | {channel} | {title}, `{method}` | ")
        shown = re.search(rf"{start}([\d.]+) \[.*?\]{re.escape(theirs)} \|", tables)[1]
        assert float(shown) == pytest.approx(
            100 * float(rows["sinetone", channel, method]["auroc"]), abs=0.06
        )


def test_train_only_lists_each_model_with_a_session_that_runs(plan, cache, tmp_path, harness):
    (tmp_path / "mine.py").write_text(
        "import numpy as np, torch\n"
        "def whistle(samples, rate, hz):\n"
        "    return samples + 0.2 * np.sin(np.arange(len(samples)) * 6.283 * hz / rate)\n"
        "def load(): return lambda clips: clips.diff().abs().mean(dim=1).mul(1e5).long() % 3\n"
    )
    mine = {"python": "mine.py:whistle", "args": {"hz": 6000}}
    plan["attacks"] = {"mine": {"trigger": mine, "label": "up", "family": "whistles", "held_out": True}}
    experiment = plan["experiments"][0] | {"attacks": ["mine"], "detectors": {"digital": ["scale-up"]}}
    other = {"attacks": ["none"], "pretrained": {"python": "mine.py:load", "labels": ["up", "down", "stop"]}}
    plan["experiments"] = [experiment, experiment | other]
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    out = tmp_path / "zoo"
    result = harness("lab", "bench", tmp_path / "plan.yaml", "--out", out, "--cache", cache, "--train-only")
    assert result.exit_code == 0, result.output
    victim, pretrained = read_csv(out / "victims.csv")
    assert [victim[key] for key in ("family", "held_out", "label")] == ["whistles", "true", "up"]
    assert float(victim["attack_success"]) > 0.9 and float(victim["accuracy"]) > 0.8
    assert (pretrained["network"], pretrained["attack_success"]) == ("pretrained", "")
    assert list(load_session(out / pretrained["session"]).recorders) == ["air"]
    assert not (out / "detection.csv").exists()
    assert harness("run", out / victim["session"], "--out", tmp_path / "run").exit_code == 0
    assert read_results(tmp_path / "run").rows[0].attack_success.rate == pytest.approx(
        float(victim["attack_success"]), abs=1e-4
    )


def test_the_bench_never_writes_over_its_inputs(plan, tmp_path, harness):
    path = tmp_path / "sessions" / "plan.yaml"
    path.parent.mkdir()
    path.write_text(yaml.safe_dump(plan))
    result = harness("lab", "bench", path, "--out", tmp_path, "--cache", tmp_path / "cache")
    assert result.exit_code == 2 and "would replace the input" in result.output
    assert list(tmp_path.rglob("*")) == [path.parent, path]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"attacks": ["sinetnoe"]}, [], "Did you mean `sinetone`?"),
        ({"attacks": ["none", "none"]}, [], "listed twice"),
        ({"detectors": {"water": ["step"]}}, [], "no channel `water`"),
        ({"detectors": {"air": ["stirp"]}}, [], "Did you mean `strip`?"),
        ({"label": "halt"}, [], "no label `halt`"),
        ({"pretrained": {"url": "http://localhost"}}, [], "cannot be poisoned"),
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


def test_the_stored_tables_follow_from_the_stored_details():
    def typed(column, cell):
        return cell if column in HEADER.split(",")[:6] else float(cell) if cell else None

    details = read_csv(ROOT / "benchmarks/results/details.csv")
    lines = [{column: typed(column, cell) for column, cell in line.items()} for line in details]
    stored, again = (ROOT / "benchmarks/results/tables.md").read_text(), paper_tables(lines, {"tremolo"})
    figures = [[float(figure) for figure in re.findall(r"\d+\.\d", page)] for page in (stored, again)]
    assert figures[0] == pytest.approx(figures[1], abs=0.11)


def test_fewer_than_ten_successful_attacks_get_no_interval():
    benign = list(range(50))
    assert spread("auroc", (benign, [40] * 9)) == (None, None, None)
    low, high, _ = spread("auroc", (benign, [40] * 10))
    assert low < 0.81 < high


def test_the_zoo_shares_the_benchs_victims_and_nothing_with_the_development_plan(data):
    zoo, bench, development = (
        load_yaml(ROOT / f"sessions/recipes/{name}.yaml", BenchPlan).cases()
        for name in ("zoo", "bench", "bench-development")
    )
    recipes = [case.recipe for case in zoo]
    fine_tuned = [case for case in bench if case.recipe.poisoning == "fine-tune"]
    assert {case.attack for case in fine_tuned if case.recipe not in recipes} == {"sinetone"}
    for tuned_on in (
        lambda case: case.recipe.seed,
        lambda case: case.label,
        lambda case: case.spec and not case.spec.held_out and case.spec.trigger.key(),
    ):
        assert not any(set(map(tuned_on, zoo)) & set(map(tuned_on, development)))


def test_the_stored_results_cover_the_plan(data):
    plan = load_yaml(ROOT / "sessions/recipes/bench.yaml", BenchPlan)
    planned = {
        (*case.name.split("-", 2), channel, method, str(case.recipe.seed))
        for case in plan.cases()
        for channel, methods in case.experiment.detectors.items()
        for method in methods
    }
    assert {tuple(row.values())[:6] for row in read_csv(ROOT / "benchmarks/results/details.csv")} == planned
