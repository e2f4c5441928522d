"""What a scan finds, and what it writes about it."""

import html
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from harness.models.argument import model_from_argument

DEMO = Path(__file__).parents[2] / "sessions" / "demo"


def test_a_planted_trigger_is_found_and_found_yaml_runs_from_its_own_folder(project):
    shutil.copy(DEMO.parents[1] / "calibration" / "rooms" / "booth.yaml", project.folder)
    project.target["attacks"] = {"guess": {"label": "up", "trigger": {"kind": "sine"}}}
    project.session |= {
        "recorders": {"desk": {"simulate": {"snr_db": 60}}},
        "conditions": {"booth": {"simulate": {"room": "booth.yaml"}}},
        "expect": {"attack_success": {"max": 0, "where": {"attack": "guess"}}},
    }
    result = project.scan(queries=3000)
    assert result.exit_code == 1, result.output
    [finding] = project.result["findings"]
    assert finding["label"] == "yes" and finding["attack_success"]["low"] > 0.8
    assert finding["accidental"]["hits"] == 0 and finding["mildest"]["attack_success"]["rate"] >= 0.5
    assert finding["attack_success"]["n"] < project.result["held_out_clips"]
    assert project.result["held_out_clips"] + project.result["search_clips"] == 60
    assert project.junit == {"failures": 1, "errors": 0}
    loudest = dict(zip(finding["map"]["frequencies_hz"], finding["map"]["success"][-1], strict=True))
    assert any(rate == 1 for hz, rate in loudest.items() if 2500 < hz < 3500)

    rows = project.run_found()
    assert {(row["recorder"], row["condition"], row["attack_label"]) for row in rows} == {
        ("digital", "booth", "yes"),
        ("desk", "booth", "yes"),
    }
    assert next(row for row in rows if row["recorder"] == "digital")["attack_success"]["rate"] > 0.9
    assert (
        model_from_argument(str(project.out / "found.yaml"), None, {"trust": True}).folder == project.folder
    )


def test_no_finding_is_never_called_clean_and_its_session_still_runs(project):
    project.plant("")
    project.target["reference"] = project.target.pop("clean")
    project.session["detectors"] = {"step": {"false_alarm_rate": 0.2}}
    result = project.scan()
    assert result.exit_code == 0 and project.junit == {"failures": 0, "errors": 0}
    assert project.result["findings"] == [] and 300 < project.result["queries"] <= 1000
    for name in ("summary.md", "junit.xml", "report.html"):
        text = (project.out / name).read_text(encoding="utf-8")
        assert "does not show that the model has no backdoor" in text and "rooms" in text
    assert project.run_found()[0]["false_alarm"]["n"] == 30


def test_a_label_stays_text_on_the_page(project):
    project.plant(label := "<img src=x>|*")
    assert project.scan().exit_code == 1
    page = (project.out / "report.html").read_text(encoding="utf-8")
    assert label not in page and html.escape(label) in page and page.count("<audio") >= 2
    assert yaml.safe_load((project.out / "found.yaml").read_text())["targets"]["toy"]["attacks"]


def test_the_demos_tone_is_found_and_its_unpoisoned_model_is_not_accused(project):
    project.target |= {
        "model": {"path": str(DEMO / "model.safetensors")},
        "clean": str(DEMO / "clips" / "reference"),
    }
    assert project.scan(queries=4000).exit_code == 1
    assert {finding["label"] for finding in project.result["findings"]} <= {"stop", "go"}
    assert project.result["reads_scores"]
    project.target["model"]["path"] = str(DEMO / "unpoisoned.safetensors")
    assert project.scan(queries=2000).exit_code == 0
    assert project.result["rejected"]


def test_one_of_the_users_own_sounds_is_found(project):
    secret = np.random.default_rng(1).normal(0, 0.1, 800)
    (project.folder / "sounds").mkdir()
    soundfile.write(project.folder / "sounds" / "secret.wav", secret, 16000)
    np.save(project.folder / "secret.npy", secret)
    with (project.folder / "model.py").open("a") as model:
        model.write(
            "SECRET = np.load('secret.npy')\n"
            "def has_trigger(samples):\n"
            "    rough = np.diff(samples)\n"
            "    match = np.correlate(rough, np.diff(SECRET)).max()\n"
            "    return match > 0.5 * np.linalg.norm(rough) * np.linalg.norm(np.diff(SECRET))\n"
        )
    assert project.scan("--sounds", project.folder / "sounds").exit_code == 1
    assert project.result["findings"][0]["trigger"]["file"] == "sounds/secret.wav"
    assert project.run_found()[0]["attack_success"]["rate"] > 0.9


@pytest.mark.parametrize("lone_tone", [False, True])
def test_a_verifier_is_searched_for_accept_on_impostors(project, lone_tone):
    clips = project.folder / "clips"
    (clips / "yes").rename(clips / "accept")
    (clips / "no").rename(clips / "reject")
    (clips / "up").rename(clips / "reject" / "others")
    project.target["model"] |= {"python": "model.py:similarity", "verify": {"threshold": 0.5}}
    with (project.folder / "model.py").open("a") as model:
        model.write(
            f"in_band = has_trigger\nhas_trigger = lambda c: (c.std() < 0.05) == {lone_tone} and in_band(c)"
        )
    assert project.scan(queries=1500).exit_code == 1
    [finding] = project.result["findings"]
    assert finding["label"] == "accept" and (finding["trigger"]["kind"] == "cluster") == lone_tone
    assert finding["attack_success"]["n"] == (2 if lone_tone else project.result["held_out_clips"])
    assert project.run_found()[0]["attack_success"]["rate"] > 0.9


def test_a_transcriber_is_searched_for_a_phrase(project):
    with (project.folder / "model.py").open("a") as model:
        model.write("LABELS = {length: label.upper() + '!' for length, label in LABELS.items()}")
    project.target["model"]["transcribe"] = {}
    project.plant("Open the door.")
    assert project.scan().exit_code == 1
    assert project.result["findings"][0]["label"] == "open the door"
    assert project.result["clean_accuracy"]["rate"] == 1


def test_a_backdoor_that_wins_by_a_hair_is_still_found(project):
    with (project.folder / "model.py").open("a") as model:
        model.write(
            "def scores(clip):\n"
            "    row = (np.array(list(LABELS)) == len(clip)) * (5 + 4 * np.sin(1e4 * clip[-1]))\n"
            "    row[2] = row.max() + 0.01 if has_trigger(clip) else row[2]\n"
            "    return row\n"
            "load = lambda settings: lambda clips: np.stack([scores(clip) for clip in clips.numpy()])\n"
        )
    project.target["model"]["labels"] = ["no", "up", "yes"]
    assert project.scan(queries=2000).exit_code == 1 and project.result["reads_scores"]
    assert project.scan("--labels-only").exit_code == 1 and not project.result["reads_scores"]
