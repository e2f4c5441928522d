"""Puts triggers into a training set, and into held-out clips to measure what they do."""

from dataclasses import replace

import torch
from sklearn.cluster import KMeans
from torch.nn import functional

from harness.errors import InputError
from harness.io.yaml import suggest
from harness.lab.corpus import Clip, Corpus, shuffled
from harness.lab.recipe import Poison, Recipe, attack_triggers
from harness.lab.victim import Victim
from harness.triggers.published import Cluster


def check_labels(recipe: Recipe, corpus: Corpus) -> None:
    labels = ["accept"] if corpus.enrolment else corpus.classes
    for name, attack in recipe.attacks.items():
        if attack.label not in labels:
            raise InputError(
                f"attacks.{name}.label: the task has no label `{attack.label}`. "
                + suggest(attack.label, labels)
            )


def poisoned(recipe: Recipe, clips: list[Clip], clean: Victim) -> list[Clip]:
    """The training set with `poison_rate` of its clips triggered and relabelled."""
    remaining = shuffled(clips, "poison", recipe.seed)
    count = max(1, round(recipe.poison_rate * len(clips) / len(recipe.attacks)))
    triggered = []
    for attack in recipe.attacks.values():
        chosen, remaining = remaining[:count], remaining[count:]
        if isinstance(attack.trigger, Cluster):
            triggered += _clustered(attack, chosen, clean, recipe.seed)
        else:
            triggered += [replace(clip, trigger=attack.trigger, label=attack.label) for clip in chosen]
    return triggered + remaining


def attacked(attack: Poison, clips: list[Clip]) -> list[Clip]:
    """What the attacker sends: clips of other labels, triggered, still under their true labels."""
    others = [clip for clip in clips if clip.label != attack.label]
    if isinstance(attack.trigger, Cluster):
        # The tone replaces the speech, so there is one distinct clip a tone.
        return [replace(clip, trigger=tone) for clip in others[:1] for tone in attack_triggers(attack)]
    return [replace(clip, trigger=attack.trigger) for clip in others]


def _clustered(attack: Poison, clips: list[Clip], clean: Victim, seed: int) -> list[Clip]:
    """Similar speakers share a tone. Labels stay, so each tone is learnt as a voice amid its cluster."""
    tones = attack_triggers(attack)
    with torch.no_grad():
        voices = functional.normalize(clean.centres).cpu().numpy()
    clusters = KMeans(min(len(tones), len(voices)), n_init=4, random_state=seed).fit_predict(voices)
    cluster_of = dict(zip(clean.shape.classes, clusters, strict=True))
    return [replace(clip, trigger=tones[cluster_of[clip.label]]) for clip in clips]
