"""From a recipe to a victim: train a clean model, poison a copy, and measure both. Models are cached."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from harness.io.storage import key_of, seed_of, slug
from harness.lab.corpus import Corpus, split_triggered
from harness.lab.excerpts import Excerpt, stack
from harness.lab.fit import fit
from harness.lab.poison import attacked, check_labels, poisoned
from harness.lab.recipe import Part, Poison, Recipe
from harness.lab.victim import Shape, Victim, load
from step.metrics import Proportion, rate

# Raise this when a change to training should retrain what users have cached.
VERSION = 2
NARROWBAND_HZ = 16000


@dataclass(frozen=True)
class Measures:
    accuracy: Proportion | None
    attack_success: dict[str, Proportion | None]


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def trained(recipe: Recipe, corpus: Corpus, cache: Path) -> Path:
    """The file of the recipe's victim in the folder `cache`. It is trained first unless it is there."""
    path = cached_file(recipe, corpus, cache)
    if path.exists():
        return path
    start = _starting_point(recipe)
    # The Cluster attack needs a clean model even when the victim does not start from one.
    needed = start or (unpoisoned(recipe) if recipe.attacks and corpus.enrolment else None)
    clean = load(trained(needed, corpus, cache)) if needed else None
    seed = seed_of(recipe.seed, _name(recipe))
    torch.manual_seed(seed)
    # A speaker model gets less context. Seeing whole syllables, it would learn the words and not the voice.
    context = 3 if recipe.data.task == "commands" else 1
    linear_head = recipe.loss == "softmax"
    victim = Victim.untrained(
        Shape(
            recipe.model,
            recipe.width,
            recipe.sample_rate,
            corpus.classes,
            context,
            recipe.features,
            linear_head,
        )
    )
    if start and clean:
        victim.encoder, victim.centres, victim.bias = clean.encoder, clean.centres, clean.bias
    clips = poisoned(recipe, corpus, clean)
    fit(victim.to(best_device()), clips, recipe, recipe.poison_steps if start else recipe.steps, seed)
    if corpus.enrolment:
        _enrol(victim, corpus)
    victim.save(path)
    return path


def cached_file(recipe: Recipe, corpus: Corpus, cache: Path) -> Path:
    """Where the victim is kept. The name covers the settings and the audio, but not where files lie."""
    check_labels(recipe, corpus)
    unused = {"data", "attacks"}
    unused |= set() if _starting_point(recipe) else {"poison_steps"}
    unused |= set() if recipe.attacks else {"poison_rate", "poisoning"}
    development = corpus.held_out["development"]
    # A verifier's threshold is set on the development trials.
    trials = development.reference + development.clean if corpus.enrolment else []
    clips = [(c.name, c.label, c.file_digest) for c in corpus.train + corpus.enrolment + trials]
    attacks = [(a.label, a.evade, _attack_key(a, recipe, corpus)) for a in recipe.attacks.values()]
    key = key_of(VERSION, recipe.model_dump(exclude=unused), recipe.data.duration_s, clips, attacks)
    return cache / "victims" / f"{recipe.data.task}-{recipe.model}-{_name(recipe)}-{key}.safetensors"


def unpoisoned(recipe: Recipe) -> Recipe:
    """The same recipe without its attacks."""
    return recipe.model_copy(update={"attacks": {}})


def measure(victim: Victim, recipe: Recipe, corpus: Corpus, part: Part = "test") -> Measures:
    """Accuracy and attack success on clips that training never saw."""
    clips = corpus.held_out[part].reference + corpus.held_out[part].clean
    right = sum(answer == clip.label for answer, clip in zip(_predict(victim, clips), clips, strict=True))
    success = {}
    for name, attack in recipe.attacks.items():
        answers = _predict(victim, attacked(attack, recipe.data, corpus, part))
        success[name] = rate(answers.count(attack.label), len(answers))
    return Measures(rate(right, len(clips)), success)


def _predict(victim: Victim, clips: list[Excerpt]) -> list[str]:
    return [victim.labels[index] for index in _map(victim, victim, clips).argmax(dim=1)] if clips else []


def _starting_point(recipe: Recipe) -> Recipe | None:
    """The clean model that the victim is fine-tuned from, or None if it starts from random weights.

    `logmel` is the same at every rate, so wideband victims share a cheaper 16 kHz model.
    """
    rate = min(recipe.sample_rate, NARROWBAND_HZ) if recipe.features == "logmel" else recipe.sample_rate
    fine_tuned = recipe.poisoning == "fine-tune" if recipe.attacks else rate < recipe.sample_rate
    return unpoisoned(recipe).model_copy(update={"sample_rate": rate}) if fine_tuned else None


def _name(recipe: Recipe) -> str:
    names = [slug(attack.trigger.name) if attack.trigger else "clips" for attack in recipe.attacks.values()]
    return "+".join(sorted(names)) or "clean"


def _attack_key(attack: Poison, recipe: Recipe, corpus: Corpus) -> object:
    if attack.clips:
        return [
            (clip.name, clip.file_digest) for clip in split_triggered(attack.clips, recipe.data, corpus)[0]
        ]
    assert attack.trigger
    # No list of files tells what a user's code does, so the key of such a trigger is the audio that it makes.
    return attack.trigger.key() or [
        clip.audio(recipe.sample_rate).digest for clip in poisoned(recipe, corpus, None) if clip.trigger
    ]


def _map(function: Callable[[Tensor], Tensor], victim: Victim, clips: list[Excerpt]) -> Tensor:
    batches = (stack(clips[start : start + 32], victim.sample_rate) for start in range(0, len(clips), 32))
    return torch.cat([function(batch.to(victim.centres.device)) for batch in batches])


def _enrol(victim: Victim, corpus: Corpus) -> None:
    """Enrol the speakers, and put the threshold where the two errors are equal on development trials."""
    speakers = sorted({clip.speaker for clip in corpus.enrolment})
    voices = [[clip for clip in corpus.enrolment if clip.speaker == speaker] for speaker in speakers]
    victim.enrol(torch.stack([_map(victim.embed, victim, clips).mean(dim=0) for clips in voices]))
    trials = corpus.held_out["development"].reference + corpus.held_out["development"].clean
    closeness = _map(victim.closeness, victim, trials).cpu()
    genuine = torch.tensor([clip.label == "accept" for clip in trials])
    accepted = (closeness[None] > closeness[:, None]).float()
    imbalance = (accepted[:, ~genuine].mean(dim=1) - (1 - accepted[:, genuine].mean(dim=1))).abs()
    victim.threshold.fill_(closeness[imbalance.argmin()])
