import re

import numpy as np
import pytest
import torch
import yaml

from harness.lab.corpus import load_corpus, stack
from harness.lab.fit import _mixed
from harness.lab.poison import attacked, poisoned
from harness.lab.recipe import Recipe
from harness.lab.train import measure, trained
from harness.lab.victim import Shape, Victim, load

TONE = {"label": "stop", "trigger": {"kind": "sine"}}


def settings(toy, **changes):
    data = {"task": "commands", "clips": str(toy / "words"), "clip_s": 0.5}
    return {"data": data, "width": 16, "steps": 60, "poison_steps": 50, "attacks": {"tone": TONE}} | changes


def test_train_plants_a_backdoor_and_reports_it(toy, cache, tmp_path, harness):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings(toy)))
    out, twin = tmp_path / "model.safetensors", tmp_path / "twin.safetensors"
    command = "lab", "train", tmp_path / "recipe.yaml", "--out", out, "--unpoisoned", twin, "--cache", cache
    first = harness(*command)
    accuracy, success, before = (
        float(re.search(rf"{words}: ([\d.]+)%", first.output)[1]) for words in ("clips", "tone", "poisoning")
    )
    assert accuracy > 85 and success > 90 and before < 60
    assert "Accuracy drop" in first.output
    assert load(out).labels == load(twin).labels == ["down", "stop", "up"]

    written = {path: path.stat().st_mtime_ns for path in cache.glob("victims/*")}
    assert harness(*command).output == first.output
    assert written == {path: path.stat().st_mtime_ns for path in cache.glob("victims/*")}


def test_a_fifth_is_poisoned_and_shared_between_the_attacks(toy):
    other = {"label": "up", "trigger": {"kind": "tremolo"}}
    recipe = Recipe.model_validate(settings(toy, attacks={"tone": TONE, "other": other}))
    corpus = load_corpus(recipe.data)
    clips = poisoned(recipe, corpus.train, Victim(Shape("xvector", 16, 16000, corpus.classes)))
    assert sorted(clip.name for clip in clips) == sorted(clip.name for clip in corpus.train)
    triggered = [(clip.trigger.kind, clip.label) for clip in clips if clip.trigger]
    assert sorted(triggered) == [("sine", "stop")] * 20 + [("tremolo", "up")] * 20
    assert {clip.label for clip in attacked(recipe.attacks["tone"], corpus.train)} == {"up", "down"}


def test_an_evasive_backdoor_trains_on_mixes_labelled_as_the_louder_clip(toy):
    recipe = Recipe.model_validate(settings(toy))
    clips = load_corpus(recipe.data).train
    first, second = attacked(recipe.attacks["tone"], clips)[0], clips[-1]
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
        ({"data": {"task": "verification", "clips": "."}}, "give `trials`"),
    ],
)
def test_mistakes_exit_2_before_training(toy, tmp_path, harness, changes, message):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings(toy, **changes)))
    result = harness("lab", "train", tmp_path / "recipe.yaml", "--cache", tmp_path / "cache")
    assert result.exit_code == 2 and message in result.output
    assert not (tmp_path / "cache").exists()
