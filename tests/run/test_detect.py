"""`harness detect` with the demo's backdoored model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from harness.cli import main
from harness.config.session import load_session
from harness.io.audio import Audio, read_audio, write_wav
from harness.io.tables import read_csv
from step import Detector

SESSIONS = Path(__file__).parents[2] / "sessions"
MODEL = SESSIONS / "demo" / "model.safetensors"


def detect(*arguments):
    return CliRunner().invoke(main, ["detect", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Unlabelled reference clips, clean and triggered files, and a detector that was saved from them."""
    folder = tmp_path_factory.mktemp("detect")
    (folder / "reference").mkdir()
    for index, file in enumerate(sorted((SESSIONS / "demo/clips/reference").glob("*/*"))[::3]):
        shutil.copyfile(file, folder / "reference" / f"{index}{file.suffix}")
    trigger = load_session(SESSIONS / "demo.yaml").targets["commands"].attacks["tone"].trigger
    for index, file in enumerate(sorted((SESSIONS / "demo/clips/test/yes").iterdir())[:4]):
        write_wav(folder / "loose" / f"[clean] {index}.wav", read_audio(file))
        write_wav(folder / "loose" / f"[tone] {index}.wav", trigger.apply(read_audio(file)))
    options = ["--reference", folder / "reference", "--false-alarm-rate", 0.1, "--csv", folder / "fitted.csv"]
    result = detect(folder / "loose", "--model", MODEL, *options, "--save", folder / "saved.safetensors")
    assert result.exit_code == 0, result.output
    return folder


def test_triggered_files_are_flagged(folder):
    rows = list(read_csv(folder / "fitted.csv"))
    assert [(row["predicted"], row["flagged"]) for row in rows[4:]] == [("stop", "true")] * 4
    assert sum(row["flagged"] == "true" for row in rows[:4]) <= 1


def test_a_saved_detector_and_a_sessions_model_give_the_same(folder, tmp_path):
    options = ["--detector", folder / "saved.safetensors", "--csv", tmp_path / "again.csv", "--fail-on-flag"]
    result = detect(folder / "loose", "--model", SESSIONS / "demo.yaml", *options)
    assert (result.exit_code, "FLAGGED" in result.output) == (1, True)
    assert (tmp_path / "again.csv").read_text() == (folder / "fitted.csv").read_text()


def test_labels_only_and_the_budget_reach_the_detector(folder, tmp_path):
    options = ["--reference", folder / "reference", "--false-alarm-rate", 0.1, "--save", tmp_path / "saved"]
    assert detect("--model", MODEL, *options, "--labels-only", "--mean-queries", 12).exit_code == 0
    usual, frugal = (
        Detector.load(path, print, verify=False)
        for path in (folder / "saved.safetensors", tmp_path / "saved")
    )
    assert (usual.reads_scores, frugal.reads_scores, frugal.mean_queries) == (True, False, 12)


def test_a_detector_saved_beside_a_python_model_still_fits_it(folder, tmp_path):
    (tmp_path / "mine.py").write_text("def load(): return lambda x: x[:, 4000:4003]")
    model, saved = ["--model", f"{tmp_path / 'mine.py'}:load"], tmp_path / "detector.safetensors"
    assert (
        detect(
            *model, "--reference", folder / "reference", "--false-alarm-rate", 0.2, "--save", saved
        ).exit_code
        == 0
    )
    assert detect(folder / "loose", *model, "--detector", saved).exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", MODEL], "either --reference or --detector"),
        (["--model", MODEL, "--reference", "loose"], "reference clips are too few"),
        (["--model", MODEL, "--detector", "fitted.csv"], "not a saved detector"),
        (["--model", MODEL, "--detector", "saved.safetensors", "--seed", 1], "has its own --seed"),
        (["--model", MODEL.with_stem("unpoisoned"), "--detector", "saved.safetensors"], "another model"),
        (["--model", "absent.onnx", "--reference", "reference"], "does not exist"),
        (
            ["--model", SESSIONS / "demo.yaml", "--target", "command", "--reference", "reference"],
            "`commands`",
        ),
        (["--model", MODEL, "--reference", "reference", "--method", "papr"], "Did you mean `paper`?"),
    ],
)
def test_mistakes_exit_2(arguments, message, folder, monkeypatch):
    monkeypatch.chdir(folder)
    result = detect("loose", *arguments)
    assert (result.exit_code, message in result.output) == (2, True), result.output


def test_a_file_that_cannot_be_scored_stops_no_other(folder, tmp_path):
    write_wav(tmp_path / "silent.wav", Audio(np.zeros(16000, np.float32), 16000))
    (tmp_path / "broken.wav").write_text("no audio")
    options = ["--model", MODEL, "--detector", folder / "saved.safetensors", "--csv", tmp_path / "out.csv"]
    assert detect(tmp_path / "silent.wav", folder / "loose", *options).exit_code == 0
    silent, *others = read_csv(tmp_path / "out.csv")
    assert (silent["flagged"], silent["reason"]) == ("", "it is silent: every sample is zero")
    assert others == list(read_csv(folder / "fitted.csv"))

    result = detect(tmp_path / "broken.wav", folder / "loose", *options)
    assert (result.exit_code, "broken.wav cannot be read as audio" in result.stderr) == (2, True)
    assert list(read_csv(tmp_path / "out.csv"))[1:] == others


@pytest.mark.parametrize("option", ["--save", "--csv"])
@pytest.mark.parametrize(
    "name", ["model.safetensors", "link.safetensors", "clip.wav", "weights that code reads"]
)
def test_no_output_replaces_an_input(option, name, folder, tmp_path):
    shutil.copyfile(MODEL, tmp_path / "model.safetensors")
    shutil.copyfile(MODEL, tmp_path / "weights that code reads")
    (tmp_path / "link.safetensors").hardlink_to(tmp_path / "model.safetensors")
    shutil.copyfile(folder / "loose" / "[clean] 0.wav", tmp_path / "clip.wav")
    before = (tmp_path / name).read_bytes()
    inputs = ["--model", tmp_path / "model.safetensors", "--reference", folder / "reference"]
    result = detect(tmp_path / "clip.wav", *inputs, "--false-alarm-rate", 0.1, option, tmp_path / name)
    assert (result.exit_code, (tmp_path / name).read_bytes()) == (2, before)


def test_saving_says_what_the_file_holds_and_may_replace_an_earlier_detector(folder, tmp_path):
    shutil.copyfile(folder / "saved.safetensors", tmp_path / "old")
    options = ["--reference", folder / "reference", "--false-alarm-rate", 0.1, "--save", tmp_path / "old"]
    result = detect("--model", MODEL, *options)
    assert (result.exit_code, "reference clips" in result.output) == (0, True)


def test_a_python_model_that_changed_no_longer_fits_its_detector(folder, tmp_path):
    (tmp_path / "mine.py").write_text("from harness.lab import victim\nload = lambda: victim.load('weights')")
    shutil.copyfile(MODEL, tmp_path / "weights")
    (tmp_path / "model.yaml").write_text("python: mine.py:load")
    options = ["--model", tmp_path / "model.yaml", "--trust", "--detector", folder / "saved.safetensors"]
    assert detect(folder / "loose", *options).exit_code == 0
    shutil.copyfile(MODEL.with_stem("unpoisoned"), tmp_path / "weights")
    assert detect(folder / "loose", *options).exit_code == 2
