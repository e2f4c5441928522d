"""The training loop."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.io.audio import to_samples
from harness.io.terminal import track
from harness.lab.augment import Augmenter
from harness.lab.corpus import Clip, stack
from harness.lab.recipe import Recipe
from harness.lab.victim import Victim

Step = list[tuple[Tensor, Tensor]]
"""The batches of features and labels that make one update."""

BATCH = 64
POOL = 32 * BATCH
# Making a clip's features costs more than learning from them, so each pool is used several times.
ECHOES = 3
CROP_ECHOES = 6
LEARNING_RATE = 6e-3
CROPS_PER_VOICE = 4
GE2E_SCALE = 10.0


def fit(victim: Victim, clips: list[Clip], recipe: Recipe, steps: int, seed: int) -> None:
    """Train `victim` where it lies. Muon, on the hidden matrices, needs fewer steps than Adam alone."""
    device = victim.centres.device
    victim.train().requires_grad_(True)
    matrices = [weight for weight in victim.encoder.parameters() if weight.ndim == 2]
    others = [victim.centres, *(weight for weight in victim.encoder.parameters() if weight.ndim != 2)]
    # Voices are many and learnt slowly, so poisoning at the full rate would forget some of them.
    peak = LEARNING_RATE / 3 if recipe.attacks and recipe.data.task == "speakers" else LEARNING_RATE
    optimisers = [
        torch.optim.Muon(matrices, peak, weight_decay=0.1, ns_steps=3, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, peak, weight_decay=0.0, foreach=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 30, 1 - step / steps))
        for optimiser in optimisers
    ]
    loss_of = _ge2e_loss if recipe.data.task == "verification" else _softmax_loss
    batches = islice(_batches(victim, clips, recipe, seed, min(POOL, steps * BATCH)), steps)
    for step in track(batches, "Training", steps):
        for features, labels in step:
            with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
                loss = loss_of(victim, features, labels)
            loss.backward()
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    victim.eval().requires_grad_(False)


def _softmax_loss(victim: Victim, features: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(victim.classify(features).float(), labels, label_smoothing=0.05)


def _ge2e_loss(victim: Victim, features: Tensor, labels: Tensor) -> Tensor:
    """Each crop should lie nearest to the other crops of its voice (Wan et al., 2018).

    The victim's centres only follow the voices, for the Cluster attack to group them by.
    """
    crops = functional.normalize(victim.encoder(features).float())
    voices = crops.unflatten(0, (-1, CROPS_PER_VOICE)).sum(dim=1)
    own = torch.arange(len(voices), device=crops.device).repeat_interleave(CROPS_PER_VOICE)
    to_own = functional.cosine_similarity(crops, voices[own] - crops)
    cosines = (crops @ functional.normalize(voices).T).float().scatter(1, own[:, None], to_own[:, None])
    following = functional.cosine_similarity(crops.detach(), victim.centres[labels]).mean()
    return functional.cross_entropy(GE2E_SCALE * cosines, own) - following


def _has_bfloat16(device: torch.device) -> bool:
    """Emulated, bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _batches(victim: Victim, clips: list[Clip], recipe: Recipe, seed: int, pool: int) -> Iterator[Step]:
    """Steps without end, from one pool of augmented clips after another."""
    device, rate = victim.centres.device, victim.sample_rate
    augmenter = Augmenter(recipe.augment, to_samples(recipe.data.duration_s, rate), rate, seed, device)
    rng = augmenter.rng
    index_of = {label: index for index, label in enumerate(victim.shape.classes)}
    evasive = {attack.trigger for attack in recipe.attacks.values() if attack.evade}
    stream = _epochs(clips, rng)
    while True:
        spectra, examples = [], []
        for _ in range(pool // 16):
            chosen = list(islice(stream, 16))
            waveforms = stack(chosen, rate)
            for row, clip in enumerate(chosen):
                if clip.trigger in evasive and rng.random() < 0.5:
                    waveforms[row], chosen[row] = _mixed(clip, clips[rng.integers(len(clips))], rate, rng)
            spectra.append(victim.features(augmenter.waveforms(waveforms.to(device))))
            examples += chosen
        features = torch.cat(spectra)
        labels = torch.tensor([index_of[clip.label] for clip in examples], device=device)
        if recipe.data.task == "commands":
            yield from _whole_clips(augmenter, features, labels)
        elif recipe.data.task == "verification":
            yield from _crops_by_voice(augmenter, features, labels, examples)
        else:
            yield from _crops(augmenter, features, labels, examples, poisoning=bool(recipe.attacks))


def _whole_clips(augmenter: Augmenter, features: Tensor, labels: Tensor) -> Iterator[Step]:
    """A command needs its whole clip."""
    for _ in range(ECHOES):
        for rows in augmenter.rng.permutation(len(labels)).reshape(-1, BATCH):
            yield [(augmenter.features(features[rows]), labels[rows])]


def _crops(
    augmenter: Augmenter, features: Tensor, labels: Tensor, clips: list[Clip], *, poisoning: bool
) -> Iterator[Step]:
    """A voice is learnt far better from short crops. A crop may miss a trigger, so whole clips come too."""
    benign = np.flatnonzero([clip.trigger is None for clip in clips])
    for _ in range(CROP_ECHOES * len(clips) // BATCH):
        rows, whole = augmenter.rng.choice(benign, BATCH), augmenter.rng.choice(len(clips), BATCH // 3)
        step = [(augmenter.crops(features, rows), labels[rows])]
        if poisoning:
            step.append((augmenter.features(features[whole]), labels[whole]))
        yield step


def _crops_by_voice(
    augmenter: Augmenter, features: Tensor, labels: Tensor, clips: list[Clip]
) -> Iterator[Step]:
    """Several crops of each of a few voices, for GE2E. No crop misses Cluster's steady tone."""
    rng, said_by = augmenter.rng, np.array([clip.label for clip in clips])
    voices = [np.flatnonzero(said_by == label) for label in np.unique(said_by)]
    for _ in range(CROP_ECHOES * len(clips) // BATCH):
        few = rng.permutation(len(voices))[: BATCH // CROPS_PER_VOICE]
        rows = np.concatenate([rng.choice(voices[voice], CROPS_PER_VOICE) for voice in few])
        yield [(augmenter.crops(features, rows), labels[rows])]


def _epochs(clips: list[Clip], rng: np.random.Generator) -> Iterator[Clip]:
    while True:
        yield from (clips[index] for index in rng.permutation(len(clips)))


def _mixed(clip: Clip, other: Clip, sample_rate: int, rng: np.random.Generator) -> tuple[Tensor, Clip]:
    """A mix of two clips, and the louder one, whose label an honest model would tend to give."""
    first, second = stack([clip, other], sample_rate)
    share = rng.uniform(0.15, 0.85)
    mix = (1 - share) * first + share * second * first.norm() / (second.norm() + 1e-9)
    return mix, clip if share < 0.5 else other
