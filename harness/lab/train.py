"""From a recipe to a victim: train a clean model, poison a copy, and measure both. Models are cached."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from harness.io.storage import key_of, seed_of, slug
from harness.lab.corpus import Corpus, split_triggered
from harness.lab.excerpts import Excerpt, stack
from harness.lab.fit import fit
from harness.lab.poison import attacked, check_labels, poisoned
from harness.lab.recipe import Part, Poison, Recipe
from harness.lab.trials import speakers_of, trials_of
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
            embeds=recipe.data.hold_out is not None,
        )
    )
    if start and clean:
        victim.encoder, victim.centres, victim.bias = clean.encoder, clean.centres, clean.bias
    clips = poisoned(recipe, corpus, clean)
    fit(victim.to(best_device()), clips, recipe, recipe.poison_steps if start else recipe.steps, seed)
    if victim.shape.embeds:
        _set_threshold(victim, corpus)
    elif corpus.enrolment:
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
    settings = recipe.model_dump(exclude=unused)
    # The default style is left out, so that victims from before there was a choice stay valid.
    if recipe.augment.style == "air":
        del settings["augment"]["style"]
    key = key_of(VERSION, settings, recipe.data.duration_s, clips, attacks)
    return cache / "victims" / f"{recipe.data.task}-{recipe.model}-{_name(recipe)}-{key}.safetensors"


def unpoisoned(recipe: Recipe) -> Recipe:
    """The same recipe without its attacks."""
    return recipe.model_copy(update={"attacks": {}})


def measure(victim: Victim, recipe: Recipe, corpus: Corpus, part: Part = "test") -> Measures:
    """Accuracy and attack success on clips that training never saw."""
    if victim.shape.embeds:
        return _measure_each_speaker(victim, recipe, corpus, part)
    clips = corpus.held_out[part].reference + corpus.held_out[part].clean
    right = sum(answer == clip.label for answer, clip in zip(_predict(victim, clips), clips, strict=True))
    success = {}
    for name, attack in recipe.attacks.items():
        answers = _predict(victim, attacked(attack, recipe.data, corpus, part))
        success[name] = rate(answers.count(attack.label), len(answers))
    return Measures(rate(right, len(clips)), success)


def _measure_each_speaker(victim: Victim, recipe: Recipe, corpus: Corpus, part: Part) -> Measures:
    """An attack succeeds against a speaker if any one of its tones is accepted as that speaker."""
    clean = corpus.held_out[part].clean
    speakers = speakers_of(clean)
    voices, right = _voices(victim, corpus, speakers), []
    for speaker, voice in zip(speakers, voices, strict=True):
        trials = trials_of(speaker, clean)
        accepted = _map(victim.embed, victim, trials) @ voice >= victim.threshold
        right += [
            yes == (clip.label == "accept") for yes, clip in zip(accepted.tolist(), trials, strict=True)
        ]
    success = {}
    for name, attack in recipe.attacks.items():
        cosines = _map(victim.embed, victim, attacked(attack, recipe.data, corpus, part)) @ voices.T
        success[name] = rate(int((cosines >= victim.threshold).any(dim=0).sum()), len(speakers))
    return Measures(rate(sum(right), len(right)), success)


def _predict(victim: Victim, clips: list[Excerpt]) -> list[str]:
    assert victim.labels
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


def _voices(victim: Victim, corpus: Corpus, speakers: list[str]) -> Tensor:
    """The mean embedding of each speaker's enrolment, at unit length."""
    enrolments = [[clip for clip in corpus.enrolment if clip.speaker == speaker] for speaker in speakers]
    means = [_map(victim.embed, victim, clips).mean(dim=0) for clips in enrolments]
    return functional.normalize(torch.stack(means))


def _enrol(victim: Victim, corpus: Corpus) -> None:
    """Enrol all the speakers at once, and set the threshold on the development trials."""
    victim.enrol(_voices(victim, corpus, speakers_of(corpus.enrolment)))
    trials = corpus.held_out["development"].reference + corpus.held_out["development"].clean
    genuine = torch.tensor([clip.label == "accept" for clip in trials])
    victim.threshold.fill_(_at_equal_errors(_map(victim.closeness, victim, trials).cpu(), genuine))


def _set_threshold(victim: Victim, corpus: Corpus) -> None:
    """Try every development clip against every development speaker, for one threshold that serves all."""
    trials = corpus.held_out["development"].reference + corpus.held_out["development"].clean
    speakers = speakers_of(trials)
    cosines = _map(victim.embed, victim, trials) @ _voices(victim, corpus, speakers).T
    genuine = torch.tensor([[clip.speaker == speaker for speaker in speakers] for clip in trials])
    victim.threshold.fill_(_at_equal_errors(cosines.cpu().flatten(), genuine.flatten()))


def _at_equal_errors(cosines: Tensor, genuine: Tensor) -> Tensor:
    """The threshold among `cosines` at which false accepts and false rejects are equally likely."""
    own, others = (
        torch.searchsorted(side.sort().values, cosines, right=True) / len(side)
        for side in (cosines[genuine], cosines[~genuine])
    )
    return cosines[(1 - others - own).abs().argmin()]
