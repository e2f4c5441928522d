"""Users' own triggers and detectors, as docs/extending.md shows them, and runs with no detector."""

import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from harness.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
LOUDNESS = """
class Loudness:
    def __init__(self, model, sample_rate, sign=1):
        self.model, self.sign = model, sign

    def fit(self, clips):
        pass

    def score(self, clips):
        for clip in clips:
            self.model(clip[None].repeat(3, 1))
        return [self.sign * float(clip[:2000].std()) for clip in clips]
"""


@pytest.fixture
def mine(project):
    (path := project.folder / "mine.py").write_text(LOUDNESS)
    project.session["detectors"] = {"mine": {"python": "mine.py:Loudness", "false_alarm_rate": 0.2}}
    return path


def test_the_manuals_examples_run_and_catch_the_demos_tone(project):
    (project.folder / "mine.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)))
    blocks = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)]
    project.target["attacks"] |= blocks[0]["targets"]["commands"]["attacks"]
    for block in blocks[1:3]:
        for name, detector in block["detectors"].items():
            project.session["detectors"][name] = detector | {"false_alarm_rate": 0.2}
    results = project.run()
    assert {row.attack for row in results.rows} == {"tone", "chirp"}
    assert len(results.provenance.detectors) == 3
    assert all(row.auroc > 0.9 for row in results.rows if row.attack == "tone")
    assert str(project.folder) not in (project.out / "results.json").read_text()


def test_a_detector_gets_the_split_a_threshold_and_its_queries_counted(project, mine):
    project.session["detectors"]["step"] = {"false_alarm_rate": 0.2}
    project.session["detectors"]["labels"] = {"false_alarm_rate": 0.2, "labels_only": True, "mean_queries": 4}
    results = project.run()
    row = project.row("wire", detector="mine")
    assert (row.detection.rate, row.mean_queries, row.reads_scores) == (1, 3, True)
    step, labels = (project.row("wire", detector=name) for name in ("step", "labels"))
    assert (step.reads_scores, labels.reads_scores) == (True, False)
    assert labels.mean_queries < 13 <= step.mean_queries
    assert results.provenance.detectors["mine"]["title"] == "mine.py:Loudness"
    assert project.run(project.folder / "on workers", jobs=2).rows == results.rows


def test_editing_a_detectors_helper_scores_again_and_plays_nothing(project, mine):
    mine.write_text("import helper\n" + LOUDNESS.replace("self.sign *", "helper.SIGN *"))
    (project.folder / "helper.py").write_text("SIGN = +1")
    assert project.run().rows[1].auroc == 1
    played = project.stamps("takes", "recordings")
    (project.folder / "helper.py").write_text("SIGN = -1")
    assert project.run().rows[1].auroc == 0
    assert project.stamps("takes", "recordings") == played


def test_editing_a_trigger_plays_its_clips_again_and_no_others(project):
    def run(frequency_hz):
        (project.folder / "mine.py").write_text(
            "import numpy as np\ndef tone(samples, sample_rate):\n"
            f"    wave = np.sin(2 * np.pi * {frequency_hz} * np.arange(len(samples)) / sample_rate)\n"
            "    return samples + 0.3 * wave * (np.arange(len(samples)) < 2400)"
        )
        return project.run().rows[1].attack_success

    project.attack["trigger"] = {"python": "mine.py:tone"}
    assert run(5000).rate == run(5000).rate == 1
    assert len(project.takes) == 1
    assert run(100).rate < 0.5
    assert len(project.takes[1].slots) == 6


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Loudness", "class Loudnes", "Did you mean `Loudnes`?"),
        ("        pass", "        1 / 0", "ZeroDivisionError: division by zero\n  at "),
        ("self.sign *", "float('nan') *", "finite"),
    ],
)
def test_a_fault_in_a_detector_is_bad_input_that_names_it(project, mine, old, new, message):
    mine.write_text(LOUDNESS.replace(old, new))
    result = project.cli("run")
    assert (result.exit_code, "detectors.mine: " in result.stderr, message in result.stderr) == (
        2,
        True,
        True,
    )


def test_detect_takes_a_detector_of_ones_own(project, mine):
    arguments = [
        "detect",
        project.folder / "test",
        "--model",
        project.write(),
        "--method",
        f"{mine}:Loudness",
    ]
    arguments += ["--reference", project.folder / "reference", "--false-alarm-rate", 0.2]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert (result.exit_code, "of 8 flagged" in result.output) == (0, True)


@pytest.mark.parametrize("without", ["detectors", "reference"])
def test_attack_success_alone_needs_no_reference_and_no_probe(project, queries, without):
    with_detector = project.run(project.folder / "with")
    if without == "detectors":
        project.session["detectors"] = {}
    else:
        del project.session["detectors"], project.target["reference"]
    assert project.cli("check").exit_code == 0
    queries()
    results = project.run()
    assert queries() < 28 + 120  # one for each capture, and the checks of the model
    assert len(project.takes[0].slots) == 14
    for row, full in zip(results.rows, with_detector.rows, strict=True):
        assert (row.attack_success, row.clean_accuracy) == (full.attack_success, full.clean_accuracy)
        assert (row.detector, row.detection.n, row.false_alarm.n, row.threshold) == (None, 0, 0, None)


def test_a_detector_that_was_asked_for_needs_a_reference(project):
    del project.target["reference"]
    assert "a detector needs reference clips" in project.cli("run").stderr
