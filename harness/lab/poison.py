"""Puts triggers into a training set, and into held-out clips to measure what they do."""

from dataclasses import replace
from itertools import cycle, islice

import torch
from sklearn.cluster import KMeans
from torch.nn import functional

from harness.errors import InputError
from harness.io.yaml import suggest
from harness.lab.corpus import Corpus, split_triggered
from harness.lab.excerpts import Excerpt, shuffled
from harness.lab.recipe import Data, Part, Poison, Recipe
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


def poisoned(recipe: Recipe, corpus: Corpus, clean: Victim | None) -> list[Excerpt]:
    """The training set with `poison_rate` of its clips triggered and relabelled.

    `clean` is the unpoisoned model. Only the Cluster attack needs it, to group the speakers.
    """
    if not recipe.attacks:
        return corpus.train
    remaining = shuffled(corpus.train, "poison", recipe.seed)
    count = max(1, round(recipe.poison_rate * len(remaining) / len(recipe.attacks)))
    triggered = []
    for name, attack in recipe.attacks.items():
        chosen, remaining = remaining[:count], remaining[count:]
        if attack.clips:
            given = shuffled(split_triggered(attack.clips, recipe.data, corpus)[0], "poison", recipe.seed)
            chosen = [replace(clip, label=attack.label) for clip in islice(cycle(given), count)]
        elif isinstance(attack.trigger, Cluster):
            assert clean
            chosen = _clustered(attack.trigger, chosen, clean, recipe.seed)
        else:
            chosen = [replace(clip, trigger=attack.trigger, label=attack.label) for clip in chosen]
        triggered += [replace(clip, attack=name) for clip in chosen]
    return triggered + remaining


def attacked(attack: Poison, data: Data, corpus: Corpus, part: Part) -> list[Excerpt]:
    """What the attacker sends: held-out clips of other labels, triggered, still under their true labels."""
    clips = split_triggered(attack.clips, data, corpus)[1] if attack.clips else corpus.held_out[part].clean
    others = [clip for clip in clips if clip.label != attack.label]
    if isinstance(attack.trigger, Cluster):
        # The tone replaces the speech, so each tone gives only one distinct clip.
        return [replace(clip, trigger=tone) for clip in others[:1] for tone in _tones(attack.trigger)]
    return [replace(clip, trigger=attack.trigger) for clip in others]


def _tones(trigger: Cluster) -> list[Cluster]:
    """A recipe plants all 20 tones, even if it names one."""
    return trigger.model_copy(update={"tone": None}).variants()


def _clustered(trigger: Cluster, clips: list[Excerpt], clean: Victim, seed: int) -> list[Excerpt]:
    """Similar speakers share a tone. The clips keep their labels, so the tone comes to resemble them all."""
    tones = _tones(trigger)
    with torch.no_grad():
        voices = functional.normalize(clean.centres).cpu().numpy()
    clusters = KMeans(min(len(tones), len(voices)), n_init=4, random_state=seed).fit_predict(voices)
    cluster_of = dict(zip(clean.shape.classes, clusters, strict=True))
    return [replace(clip, trigger=tones[cluster_of[clip.label]]) for clip in clips]
