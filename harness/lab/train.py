"""From a recipe to a victim: train a clean model, poison a copy, and measure both. Models are cached."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from harness.io.storage import key_of, seed_of
from harness.io.yaml import content_key
from harness.lab.corpus import Clip, Corpus, stack
from harness.lab.fit import fit
from harness.lab.poison import attacked, check_labels, poisoned
from harness.lab.recipe import Part, Recipe
from harness.lab.victim import Shape, Victim, load
from step.metrics import Rate, rate

# Raise this when a change to training should retrain what users have cached.
VERSION = 1
NARROWBAND_HZ = 16000


@dataclass(frozen=True)
class Measures:
    accuracy: Rate | None
    attack_success: dict[str, Rate | None]


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def trained(recipe: Recipe, corpus: Corpus, cache: Path) -> Path:
    """The file of the recipe's victim, which is trained unless the cache has it."""
    check_labels(recipe, corpus)
    start = starting_point(recipe)
    name = "+".join(sorted(attack.trigger.kind for attack in recipe.attacks.values())) or "clean"
    path = cache / "victims" / f"{recipe.data.task}-{recipe.model}-{name}-{_key(recipe, corpus)}.safetensors"
    if path.exists():
        return path
    earlier = load(trained(start, corpus, cache)) if start else None
    seed = seed_of(recipe.seed, name)
    torch.manual_seed(seed)
    # A network that sees whole syllables learns what each speaker happened to say, not the voice.
    context = 3 if recipe.data.task == "commands" else 1
    victim = Victim(Shape(recipe.model, recipe.width, recipe.sample_rate, corpus.classes, context))
    if earlier:
        victim.encoder, victim.centres = earlier.encoder, earlier.centres
    clips = poisoned(recipe, corpus.train, victim) if recipe.attacks else corpus.train
    fit(victim.to(best_device()), clips, recipe, recipe.poison_steps if start else recipe.steps, seed)
    if corpus.enrolment:
        _enrol(victim, corpus)
    victim.save(path)
    return path


def unpoisoned(recipe: Recipe) -> Recipe:
    return recipe.model_copy(update={"attacks": {}})


def measure(victim: Victim, recipe: Recipe, corpus: Corpus, part: Part = "test") -> Measures:
    """Accuracy and attack success on clips that training never saw."""
    clips = corpus.held_out[part].reference + corpus.held_out[part].clean
    right = sum(answer == clip.label for answer, clip in zip(predict(victim, clips), clips, strict=True))
    success = {}
    for name, attack in recipe.attacks.items():
        answers = predict(victim, attacked(attack, corpus.held_out[part].clean))
        success[name] = rate(answers.count(attack.label), len(answers))
    return Measures(rate(right, len(clips)), success)


def predict(victim: Victim, clips: list[Clip]) -> list[str]:
    return [victim.labels[index] for index in _map(victim, victim, clips).argmax(dim=1)] if clips else []


def starting_point(recipe: Recipe) -> Recipe | None:
    """Every poisoned or wideband victim is fine-tuned from one clean model of at most 16 kHz."""
    if not recipe.attacks and recipe.sample_rate <= NARROWBAND_HZ:
        return None
    return unpoisoned(recipe).model_copy(update={"sample_rate": min(recipe.sample_rate, NARROWBAND_HZ)})


def _key(recipe: Recipe, corpus: Corpus) -> str:
    """Covers the settings that matter and the files' names and sizes, but not where the files lie."""
    unused = {"data", "attacks"} | (set() if starting_point(recipe) else {"poison_steps", "poison_rate"})
    clips = [(clip.name, clip.label, clip.path.stat().st_size) for clip in corpus.train + corpus.enrolment]
    attacks = [
        (attack.label, attack.evade, content_key(attack.trigger)) for attack in recipe.attacks.values()
    ]
    return key_of(VERSION, recipe.model_dump(exclude=unused), recipe.data.duration_s, clips, attacks)


def _map(function: Callable[[Tensor], Tensor], victim: Victim, clips: list[Clip]) -> Tensor:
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
