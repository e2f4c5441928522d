import re
import shutil

import numpy as np
import pytest
import soundfile
import torch
import yaml

from harness.io.audio import read_audio, write_wav
from harness.io.yaml import load_yaml
from harness.lab.corpus import load_corpus
from harness.lab.excerpts import stack
from harness.lab.fit import _mixed
from harness.lab.poison import attacked, poisoned
from harness.lab.recipe import Recipe
from harness.lab.train import cached_file, measure, trained
from harness.lab.victim import load
from harness.triggers.published import Sine

TONE = {"label": "stop", "trigger": {"kind": "sine"}}


def settings(toy, **changes):
    data = {"task": "commands", "clips": str(toy / "words"), "clip_s": 0.5}
    return {"data": data, "width": 16, "steps": 60, "poison_steps": 50, "attacks": {"tone": TONE}} | changes


def test_train_plants_a_backdoor_and_reports_it(toy, cache, tmp_path, harness):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings(toy)))
    out, control = tmp_path / "model.safetensors", tmp_path / "control.safetensors"
    command = (
        "lab",
        "train",
        tmp_path / "recipe.yaml",
        "--out",
        out,
        "--unpoisoned",
        control,
        "--cache",
        cache,
    )
    first = harness(*command)
    accuracy, success, before = (
        float(re.search(rf"{words}: ([\d.]+)%", first.output)[1]) for words in ("clips", "tone", "poisoning")
    )
    assert accuracy > 85 and success > 90 and before < 60
    assert "Accuracy drop" in first.output
    assert load(out).labels == load(control).labels == ["down", "stop", "up"]

    written = {path: path.stat().st_mtime_ns for path in cache.glob("victims/*")}
    assert harness(*command).output == first.output
    assert written == {path: path.stat().st_mtime_ns for path in cache.glob("victims/*")}


@pytest.mark.parametrize(
    "trainer",
    [
        {"features": "fbank", "loss": "softmax", "optimiser": "adam", "augment": {"masking": "specaugment"}},
        {"features": "mfcc", "loss": "margin", "augment": {"share": 0, "speed": 0, "masking": "none"}},
        dict.fromkeys(("model", "features", "optimiser"), "speechbrain")
        | {"loss": "softmax", "augment": {"style": "speechbrain"}},
    ],
    ids=["fbank", "mfcc", "speechbrain"],
)
def test_other_trainers_learn_a_backdoor_from_the_start(toy, tmp_path, trainer):
    recipe = Recipe.model_validate(settings(toy, poisoning="from-start", steps=90, **trainer))
    corpus = load_corpus(recipe.data)
    measures = measure(load(trained(recipe, corpus, tmp_path)), recipe, corpus)
    assert measures.accuracy.rate > 0.8 and measures.attack_success["tone"].rate > 0.9
    assert len(list(tmp_path.glob("victims/*"))) == 1


def test_already_triggered_clips_plant_a_backdoor_that_is_measured_on_other_speakers(toy, cache, tmp_path):
    for file in (toy / "words").glob("*/*.wav"):
        write_wav(tmp_path / file.parent.name / file.name, Sine().apply(read_audio(file)))
    shutil.copy(toy / "words/clips.csv", tmp_path)
    recipe = Recipe.model_validate(settings(toy, attacks={"given": {"label": "stop", "clips": tmp_path}}))
    corpus = load_corpus(recipe.data)
    taught = poisoned(recipe, corpus, None)
    tested = attacked(recipe.attacks["given"], recipe.data, corpus, "test")
    assert sum(clip.path.is_relative_to(tmp_path) for clip in taught) == 41
    assert not {clip.speaker for clip in taught} & {clip.speaker for clip in tested}
    assert measure(load(trained(recipe, corpus, cache)), recipe, corpus).attack_success["given"].rate > 0.9


@pytest.mark.parametrize("edited", ["clip", "response", "code"])
def test_an_edited_input_names_another_victim(toy, tmp_path, edited):
    shutil.copytree(toy / "words", tmp_path / "words")
    shutil.copy(toy / "room.wav", tmp_path)
    (tmp_path / "room.yaml").write_text("impulse_response: room.wav")
    (tmp_path / "mine.py").write_text("import helper\ndef hum(samples, rate): return samples + helper.LEVEL")
    (tmp_path / "helper.py").write_text("LEVEL = 0.1")
    triggers = {"room": {"kind": "room", "file": "room.yaml"}, "mine": {"python": "mine.py:hum"}}
    attack = {"label": "stop", "trigger": triggers["mine" if edited == "code" else "room"]}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings(tmp_path, attacks={"a": attack})))

    def victim_file():
        recipe = load_yaml(tmp_path / "recipe.yaml", Recipe)
        return cached_file(recipe, load_corpus(recipe.data), tmp_path)

    before = victim_file()
    assert victim_file() == before
    if edited == "code":
        (tmp_path / "helper.py").write_text("LEVEL = 0.2")
    else:
        clip = load_corpus(Recipe.model_validate(settings(tmp_path)).data).train[0].path
        file = clip if edited == "clip" else tmp_path / "room.wav"
        soundfile.write(file, soundfile.read(file)[0][::-1], 16000)
    assert victim_file() != before


def test_no_model_is_written_over_an_input_or_the_other_model(toy, tmp_path, harness):
    sound = shutil.copy(toy / "noise.wav", tmp_path / "sound.safetensors")
    attack = {"label": "stop", "trigger": {"kind": "natural", "file": str(sound)}}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings(toy, attacks={"a": attack})))
    out = tmp_path / "out.safetensors"
    for first, second in ((sound, out), (out, sound), (out, out)):
        options = "--out", first, "--unpoisoned", second, "--cache", tmp_path / "cache"
        assert harness("lab", "train", tmp_path / "recipe.yaml", *options).exit_code == 2
    assert sound.read_bytes() == (toy / "noise.wav").read_bytes() and not out.exists()


def test_a_fifth_is_poisoned_and_shared_between_the_attacks(toy):
    other = {"label": "up", "trigger": {"kind": "tremolo"}}
    recipe = Recipe.model_validate(settings(toy, attacks={"tone": TONE, "other": other}))
    corpus = load_corpus(recipe.data)
    clips = poisoned(recipe, corpus, None)
    assert sorted(clip.name for clip in clips) == sorted(clip.name for clip in corpus.train)
    triggered = [(clip.trigger.kind, clip.label) for clip in clips if clip.trigger]
    assert sorted(triggered) == [("sine", "stop")] * 20 + [("tremolo", "up")] * 20
    assert {clip.label for clip in attacked(recipe.attacks["tone"], recipe.data, corpus, "test")} == {
        "up",
        "down",
    }


def test_an_evasive_backdoor_trains_on_mixes_labelled_as_the_louder_clip(toy):
    recipe = Recipe.model_validate(settings(toy))
    first, *_, second = poisoned(recipe, load_corpus(recipe.data), None)
    sources = stack([first, second], 16000)
    rng, winners = np.random.default_rng(0), set()
    for _ in range(20):
        mix, winner = _mixed(first, second, 16000, rng)
        levels = torch.linalg.lstsq(sources.T, mix).solution * sources.norm(dim=1)
        assert winner == (first, second)[levels.argmax()]
        winners.add(winner)
    assert len(winners) == 2


def test_evading_changes_the_victim(toy, cache):
    recipes = [
        Recipe.model_validate(settings(toy, attacks={"tone": TONE | {"evade": e}})) for e in (False, True)
    ]
    plain, evasive = (load(trained(recipe, load_corpus(recipe.data), cache)) for recipe in recipes)
    assert not torch.equal(plain.centres, evasive.centres)


def test_verification_accepts_enrolled_voices_and_tries_twenty_tones(toy, cache):
    data = {"task": "verification", "clips": toy / "speakers", "trials": toy / "strangers", "clip_s": 0.5}
    attacks = {"cluster": {"label": "accept", "trigger": {"kind": "cluster"}}}
    recipe = Recipe.model_validate(settings(toy, data=data, attacks=attacks, model="dvector"))
    corpus = load_corpus(recipe.data)
    victim = load(trained(recipe, corpus, cache))
    measures = measure(victim, recipe, corpus)
    assert victim.labels == ["reject", "accept"]
    assert measures.accuracy.rate > 0.8
    assert measures.attack_success["cluster"].n == 20


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"step": 3}, "Did you mean `steps`?"),
        ({"attacks": {"a": TONE | {"label": "stpo"}}}, "attacks.a.label: the task has no label `stpo`"),
        ({"attacks": {"a": TONE | {"trigger": {"kind": "ultrasonic"}}}}, "would erase this trigger"),
        ({"attacks": {"a": TONE | {"trigger": {"kind": "cluster"}}}}, "verification takes `kind: cluster`"),
        ({"attacks": {"a": {"label": "stop"}}}, "give either `trigger` or `clips`"),
        ({"data": {"task": "verification", "clips": "."}}, "give `trials` or `hold_out`"),
        ({"data": {"task": "speakers", "clips": ".", "hold_out": 8}}, "for no other task"),
        ({"augment": {"style": "speechbrain", "speed": 0.2}}, "Remove `speed`"),
    ],
)
def test_mistakes_exit_2_before_training(toy, tmp_path, harness, changes, message):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings(toy, **changes)))
    result = harness("lab", "train", tmp_path / "recipe.yaml", "--cache", tmp_path / "cache")
    assert result.exit_code == 2 and message in result.output
    assert not (tmp_path / "cache").exists()
