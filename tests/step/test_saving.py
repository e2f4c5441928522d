import json
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from step import Detector

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("method", ["step", "paper"])
def test_a_detector_saved_in_format_1_still_opens_and_scores_alike(world, method):
    detector = Detector.load(FIXTURES / f"format-1-{method}.safetensors", world.model())
    result = detector.detect(world.triggered(3, seed=2) + world.words(5, seed=3)[0])
    expected = json.loads((FIXTURES / "format-1-results.json").read_text())[method]
    assert result.score == pytest.approx(expected["score"], abs=1e-6)
    assert result.flagged.tolist() == expected["flagged"]


def test_a_saved_default_detector_keeps_its_scores_so_the_shipped_weights_must_stay(world):
    detector = Detector.load(FIXTURES / "format-2-step.safetensors", world.model())
    result = detector.detect(world.triggered(3, seed=2) + world.words(5, seed=3)[0])
    expected = json.loads(detector.notes["results"])
    assert result.score == pytest.approx(expected["score"], abs=1e-3)
    assert result.flagged.tolist() == expected["flagged"]


def test_a_newer_format_is_refused(world, tmp_path):
    with safe_open(FIXTURES / "format-1-step.safetensors", "pt") as file:
        state = json.loads(file.metadata()["detector"]) | {"format": 3}
    save_file({}, tmp_path / "newer", {"detector": json.dumps(state)})
    with pytest.raises(ValueError, match=r"has format 3.*Upgrade"):
        Detector.load(tmp_path / "newer", world.model())


def test_other_files_are_refused(world, tmp_path):
    torch.save({"threshold": 1}, tmp_path / "pickle")
    save_file({"weights": torch.ones(3)}, tmp_path / "model")
    (tmp_path / "truncated").write_bytes((FIXTURES / "format-1-step.safetensors").read_bytes()[:-9])
    for name in ("pickle", "model", "truncated"):
        with pytest.raises(ValueError, match="not a saved detector"):
            Detector.load(tmp_path / name, world.model())


def test_what_the_threshold_rests_on_cannot_be_changed_by_loading(world):
    with pytest.raises(ValueError, match="depends on false_alarm_rate"):
        Detector.load(FIXTURES / "format-1-step.safetensors", world.model(), false_alarm_rate=0.01)


@pytest.mark.parametrize(("method", "clips"), [("step", 9), ("paper", 16), ("step-p", 0), ("teco", 0)])
def test_a_file_holds_only_the_audio_that_its_method_mixes_and_says_so(world, tmp_path, method, clips):
    detector = Detector(world.model(), world.rate, method=method).fit(world.words(80, 1)[0])
    detector.save(tmp_path / "detector", notes={"model": "mine"})
    with safe_open(tmp_path / "detector", "pt") as file:
        assert file.get_tensor("carriers").nbytes == clips * 1600 * 2
        assert file.metadata()["holds"] == detector.holds
    assert (f"{clips} reference clips" if clips else "no audio") in detector.holds
    assert Detector.load(tmp_path / "detector", world.model()).notes == {"model": "mine"}


def test_a_format_1_file_refuses_another_model_and_survives_being_saved_again(world, tmp_path):
    model, clips = world.model(), world.words(20, 3)[0]
    with safe_open(FIXTURES / "format-1-step.safetensors", "pt") as file:
        header = file.metadata() | {"model": "key"}
        save_file({"carriers": file.get_tensor("carriers")}, tmp_path / "old", header)
    with pytest.raises(ValueError, match="another model"):
        Detector.load(tmp_path / "old", lambda batch: model(batch).roll(1, 1))
    old = Detector.load(tmp_path / "old", model)
    old.save(tmp_path / "new")
    new = Detector.load(tmp_path / "new", model)
    assert new.notes == {"model": "key"}
    assert new.detect(clips).score.tolist() == old.detect(clips).score.tolist()
