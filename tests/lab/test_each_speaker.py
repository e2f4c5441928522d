"""Verification against one held-out speaker at a time."""

import itertools
import re

import numpy as np
import pytest
import torch
import yaml
from sklearn.metrics import roc_auc_score

from harness.bench.verification import _estimate
from harness.errors import InputError
from harness.io.tables import read_csv
from harness.lab.corpus import load_corpus
from harness.lab.recipe import Data
from harness.lab.train import _at_equal_errors
from harness.lab.trials import speakers_of, trials_of
from harness.results import ClipRow, read_clips

CLUSTER = {"kind": "cluster"}


@pytest.fixture
def data(toy):
    return {"task": "verification", "clips": str(toy / "speakers"), "hold_out": 8, "clip_s": 0.3}


@pytest.mark.parametrize("sentences", [1, 8])
def test_held_out_speakers_are_never_trained_on_and_their_roles_share_no_sample(
    toy, tmp_path, data, sentences
):
    if sentences > 1:
        files = sorted((toy / "speakers").glob("*/*.flac"))
        rows = [f"{file},s{index // 3}" for index, file in enumerate(files)]
        rows += [f"{file},{file.parent.name}" for file in sorted((toy / "strangers").glob("*/*.flac"))]
        (tmp_path / "clips.csv").write_text("\n".join(["path,label", *rows]))
        data["clips"] = tmp_path
    corpus = load_corpus(Data(**data, also_train_on=[data["clips"]]))
    development, test = corpus.held_out["development"], corpus.held_out["test"]
    groups = [set(speakers_of(clips)) for clips in (corpus.train, development.clean, test.clean)]
    assert [len(group) for group in groups[1:]] == [2, 6]
    assert not any(first & second for first, second in itertools.combinations(groups, 2))
    assert set(speakers_of(corpus.enrolment)) == groups[1] | groups[2]
    for first, second in itertools.combinations((corpus.enrolment, test.reference, test.clean), 2):
        for a, b in itertools.product(first, second):
            assert a.path != b.path or abs(a.start_s - b.start_s) >= a.duration_s
    assert all(clip.start_s + clip.duration_s <= clip.file_s + 1e-6 for clip in corpus.unseen)


def test_a_speakers_trials_are_their_own_clips_and_every_other_speakers(data):
    clean = load_corpus(Data(**data)).held_out["test"].clean
    for speaker in speakers_of(clean):
        trials = trials_of(speaker, clean)
        assert len(trials) == 40 and speakers_of(trials) == speakers_of(clean)
        assert all((clip.label == "accept") == (clip.speaker == speaker) for clip in trials)


def test_too_few_speakers_with_enough_speech_are_named(data):
    with pytest.raises(InputError, match=r"only 0 speakers .* 12 s of speech"):
        load_corpus(Data(**data | {"clip_s": 1}))


def test_the_threshold_equals_the_two_error_rates_whatever_the_counts():
    cosines = torch.cat([torch.linspace(0.4, 1, 61), torch.linspace(0, 0.6, 601)])
    assert _at_equal_errors(cosines, torch.arange(662) < 61) == pytest.approx(0.5, abs=0.01)


def test_one_tone_against_many_speakers_counts_as_one_clip():
    def width(tones):
        fixed = {"condition": "", "recorder": "", "role": "triggered", "label": "reject", "status": "ok"}
        trials = [
            ClipRow(target=str(n // 4), clip_id=str(n % tones), score=n % 4, **fixed) for n in range(400)
        ]
        _, low, high, _ = _estimate(np.mean, "score", trials)
        return high - low

    assert width(tones=4) > 4 * width(tones=400)


def test_the_bench_tries_every_tone_on_each_speaker(data, cache, tmp_path, harness):
    recipe = {"data": data, "model": "dvector", "width": 16, "steps": 60, "poison_steps": 100}
    experiment = {"label": "accept", "attacks": ["cluster"], "detectors": {"digital": ["scale-up"]}}
    plan = {"attacks": {"cluster": {"trigger": CLUSTER}}, "experiments": [experiment | {"recipe": recipe}]}
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    result = harness("lab", "bench", tmp_path / "plan.yaml", "--out", tmp_path / "out", "--cache", cache)
    assert result.exit_code == 0, result.output
    [line] = read_csv(tmp_path / "out/details.csv")
    clips = read_clips(tmp_path / "out/runs/01-verification-dvector-16000hz-digital")
    assert sum(clip.role == "triggered" for clip in clips) == 6 * 20
    accepted = [clip for clip in clips if clip.success]
    broken_into = len({clip.target for clip in accepted})
    assert int(line["detection_n"]) == len(accepted) > 0
    assert float(line["attack_success"]) == pytest.approx(broken_into / 6, abs=1e-4)
    assert line["unpoisoned_attack_success_n"] == "6"
    assert float(line["accidental"]) < float(
        np.mean([c.correct for c in clips if c.label == "accept" and c.role == "clean"])
    )
    for column, labels in (("auroc", {"accept", "reject"}), ("genuine_auroc", {"accept"})):
        both = accepted + [clip for clip in clips if clip.role == "clean" and clip.label in labels]
        auroc = roc_auc_score([clip.role == "triggered" for clip in both], [clip.score for clip in both])
        assert float(line[column]) == pytest.approx(auroc, abs=1e-4)
    assert "## Verification, one speaker at a time" in (tmp_path / "out/tables.md").read_text()

    # `lab train` measures the same model without a session, and must agree.
    attacks = {"cluster": {"label": "accept", "trigger": CLUSTER}}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe | {"attacks": attacks}))
    said = harness(
        "lab", "train", tmp_path / "recipe.yaml", "--out", tmp_path / "v.safetensors", "--cache", cache
    )
    assert f"({broken_into}/6," in re.search("Attack success, cluster.*", said.output)[0]
    accuracy = float(re.search(r"test clips: ([\d.]+)%", said.output)[1])
    assert accuracy == pytest.approx(100 * float(line["accuracy"]), abs=1)
    assert "threshold: " in said.output
