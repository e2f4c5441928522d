"""The training loop."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.io.audio import to_samples
from harness.io.terminal import track
from harness.lab.augment import AUGMENTERS, Augmenter
from harness.lab.excerpts import Excerpt, stack
from harness.lab.recipe import Recipe
from harness.lab.victim import COSINE_SCALE, Victim
from step.model import keep_freed_memory

Step = list[tuple[Tensor, Tensor]]
"""The batches of features and labels that make one update."""

BATCH = 64
POOL = 32 * BATCH
# Making a clip's features costs more than learning from them, so each pool gets several passes.
PASSES = 3
CROP_PASSES = 6
LEARNING_RATE = 6e-3
CROPS_PER_VOICE = 4
GE2E_SCALE = 10.0
MARGIN = 0.2


def fit(victim: Victim, clips: list[Excerpt], recipe: Recipe, steps: int, seed: int) -> None:
    """Train `victim` in place, on its own device, for `steps` batches of `clips`."""
    device = victim.centres.device
    keep_freed_memory()
    victim.train().requires_grad_(True)
    optimisers = _optimisers(victim, recipe)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(optimiser, partial(_share_of_peak, recipe, steps))
        for optimiser in optimisers
    ]
    loss_of = _ge2e_loss if recipe.data.task == "verification" else LOSSES[recipe.loss]
    batches = islice(_batches(victim, clips, recipe, seed, min(POOL, steps * BATCH)), steps)
    for step in track(batches, "Training", steps):
        for features, labels in step:
            with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
                loss = loss_of(victim, features, labels)
            loss.backward()
        if recipe.optimiser == "speechbrain":
            torch.nn.utils.clip_grad_norm_(victim.parameters(), 5.0, foreach=True)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    victim.eval().requires_grad_(False)


def _share_of_peak(recipe: Recipe, steps: int, step: int) -> float:
    """The learning rate falls in a line: SpeechBrain's to a tenth, and ours to zero after a warm-up."""
    if recipe.optimiser == "speechbrain":
        return 1 - 0.9 * step / steps
    return min((step + 1) / 30, 1 - step / steps)


def _optimisers(victim: Victim, recipe: Recipe) -> list[torch.optim.Optimizer]:
    if recipe.optimiser == "speechbrain":
        return [torch.optim.Adam(victim.parameters(), 1e-3, weight_decay=2e-6, foreach=True)]
    # A speaker model has many classes, and fine-tuning at the full learning rate would forget some of them.
    gentle = recipe.attacks and recipe.poisoning == "fine-tune" and recipe.data.task == "speakers"
    peak = LEARNING_RATE / 3 if gentle else LEARNING_RATE
    if recipe.optimiser == "adam":
        return [torch.optim.Adam(victim.parameters(), peak, foreach=True)]
    # Muon needs fewer steps than Adam, but is meant for hidden matrices only.
    matrices = [weight for weight in victim.encoder.parameters() if weight.ndim == 2]
    others = [weight for weight in victim.parameters() if all(weight is not matrix for matrix in matrices)]
    return [
        torch.optim.Muon(matrices, peak, weight_decay=0.1, ns_steps=3, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, peak, weight_decay=0.0, foreach=True),
    ]


def _cross_entropy(victim: Victim, features: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    return functional.cross_entropy(victim.classify(features).float(), labels, label_smoothing=smoothing)


def _margin_loss(victim: Victim, features: Tensor, labels: Tensor) -> Tensor:
    """Additive margin softmax (Wang et al., 2018): the right class must win by `MARGIN` in cosine."""
    scores = victim.classify(features).float()
    margins = COSINE_SCALE * MARGIN * functional.one_hot(labels, scores.shape[1])
    return functional.cross_entropy(scores - margins, labels)


LOSSES: dict[str, Callable[[Victim, Tensor, Tensor], Tensor]] = {
    "cosine": partial(_cross_entropy, smoothing=0.05),
    "softmax": _cross_entropy,
    "margin": _margin_loss,
}


def _ge2e_loss(victim: Victim, features: Tensor, labels: Tensor) -> Tensor:
    """Each crop should lie nearest to the other crops of its voice (Wan et al., 2018).

    The class centres play no part in that. They are moved towards their voices only so that the Cluster
    attack can group the speakers.
    """
    crops = functional.normalize(victim.encoder(features).float())
    voices = crops.unflatten(0, (-1, CROPS_PER_VOICE)).sum(dim=1)
    own = torch.arange(len(voices), device=crops.device).repeat_interleave(CROPS_PER_VOICE)
    to_own = functional.cosine_similarity(crops, voices[own] - crops)
    cosines = (crops @ functional.normalize(voices).T).float().scatter(1, own[:, None], to_own[:, None])
    following = functional.cosine_similarity(crops.detach(), victim.centres[labels]).mean()
    return functional.cross_entropy(GE2E_SCALE * cosines, own) - following


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16. Where it is emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _batches(victim: Victim, clips: list[Excerpt], recipe: Recipe, seed: int, pool: int) -> Iterator[Step]:
    """An endless series of steps, drawn from one pool of augmented clips after another."""
    device, rate = victim.centres.device, victim.sample_rate
    length = to_samples(recipe.data.duration_s, rate)
    augmenter = AUGMENTERS[recipe.augment.style](recipe.augment, length, rate, seed, device)
    rng = augmenter.rng
    index_of = {label: index for index, label in enumerate(victim.shape.classes)}
    evasive = {name for name, attack in recipe.attacks.items() if attack.evade}
    stream = _epochs(clips, rng)
    while True:
        spectra, examples = [], []
        for _ in range(pool // 16):
            chosen = list(islice(stream, 16))
            waveforms = stack(chosen, rate)
            for row, clip in enumerate(chosen):
                if clip.attack in evasive and rng.random() < 0.5:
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
    """Steps for commands, which cannot be cropped because the whole word matters."""
    for _ in range(PASSES):
        for rows in augmenter.rng.permutation(len(labels)).reshape(-1, BATCH):
            yield [(augmenter.features(features[rows]), labels[rows])]


def _crops(
    augmenter: Augmenter, features: Tensor, labels: Tensor, clips: list[Excerpt], *, poisoning: bool
) -> Iterator[Step]:
    """Steps for speakers, who are learnt far better from short crops than from whole clips.

    A crop may miss the trigger, so each step of poisoned training also has a batch of whole clips.
    """
    benign = np.flatnonzero([clip.attack is None for clip in clips])
    for _ in range(CROP_PASSES * len(clips) // BATCH):
        rows, whole = augmenter.rng.choice(benign, BATCH), augmenter.rng.choice(len(clips), BATCH // 3)
        step = [(augmenter.crops(features, rows), labels[rows])]
        if poisoning:
            step.append((augmenter.features(features[whole]), labels[whole]))
        yield step


def _crops_by_voice(
    augmenter: Augmenter, features: Tensor, labels: Tensor, clips: list[Excerpt]
) -> Iterator[Step]:
    """Steps for GE2E: several crops of each of a few voices. Cluster's steady tone is in every crop."""
    rng, said_by = augmenter.rng, np.array([clip.label for clip in clips])
    voices = [np.flatnonzero(said_by == label) for label in np.unique(said_by)]
    for _ in range(CROP_PASSES * len(clips) // BATCH):
        few = rng.permutation(len(voices))[: BATCH // CROPS_PER_VOICE]
        rows = np.concatenate([rng.choice(voices[voice], CROPS_PER_VOICE) for voice in few])
        yield [(augmenter.crops(features, rows), labels[rows])]


def _epochs(clips: list[Excerpt], rng: np.random.Generator) -> Iterator[Excerpt]:
    while True:
        yield from (clips[index] for index in rng.permutation(len(clips)))


def _mixed(
    clip: Excerpt, other: Excerpt, sample_rate: int, rng: np.random.Generator
) -> tuple[Tensor, Excerpt]:
    """Mix two clips. Also return the louder one, since an honest model would tend to give its label."""
    first, second = stack([clip, other], sample_rate)
    share = rng.uniform(0.15, 0.85)
    mix = (1 - share) * first + share * second * first.norm() / (second.norm() + 1e-9)
    return mix, clip if share < 0.5 else other
