"""Trains the default detector's networks, and writes them to step/networks.json.

    python -m benchmarks.detector_training sessions/recipes/detector-training.yaml --cache runs/training

It trains the plan's victims, asks each about benign, harmless and triggered clips in each of its channels,
and fits the networks to tell the triggered ones. The cache keeps victims and responses, so a second run only
fits. A saved detector's threshold holds for the shipped weights alone, so a release must never replace those:
new weights need a method name of their own.
"""

import argparse
import json
import operator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from harness.acoustics.response import load_response
from harness.bench.plan import BenchPlan, Case
from harness.io.audio import Audio, rms
from harness.io.clips import read_clip
from harness.io.yaml import load_yaml
from harness.lab.corpus import Corpus, load_corpus
from harness.lab.excerpts import Excerpt, shuffled
from harness.lab.train import trained
from harness.lab.victim import load
from step.carriers import choose_carriers
from step.clips import check_clip
from step.learned import PROBES, STAGES, Learned
from step.method import Responses
from step.network import WEIGHTS
from step.prober import Prober
from step.profile import LABEL_CLUES, BenignProfile

RATE = 16000
CLEAN, ATTACKERS_LABEL, HARMLESS, TRIGGERED = range(4)
# What each kind of clip weighs for one victim. Benign clips of the attacker's label are the hardest.
KIND_WEIGHTS = np.array([0.45, 0.3, 0.35, 1])
HARMLESS_CLIPS = 2
# Each clip is seen against small and large references.
REFERENCE_SIZES, FOLDS = (30, 70, 160), 4
NETWORKS, UNITS, STEPS, BATCH, DROPOUT = 3, 24, 2400, 128, 0.15


def through(plan: BenchPlan, channel: str, clips: list[Excerpt]) -> list[Tensor]:
    """The clips as a microphone in the channel's room hears them."""
    sounds = [clip.audio(RATE).samples for clip in clips]
    if air := plan.channels.get(channel):
        room, noise = load_response(air.room, RATE).normalised(), read_clip(air.noise).resampled(RATE).samples
        noise = noise / rms(noise) * np.median([rms(sound) for sound in sounds]) * 10 ** (-air.snr_db / 20)
        starts = np.random.default_rng(0).integers(len(noise) - len(sounds[0]), size=len(sounds))
        sounds = [
            room.apply(Audio(sound, RATE)).samples[: len(sound)] + noise[start : start + len(sound)]
            for sound, start in zip(sounds, starts, strict=True)
        ]
    return [torch.tensor(sound, dtype=torch.float32) for sound in sounds]


def collect(plan: BenchPlan, case: Case, channel: str, corpus: Corpus, folder: Path) -> dict[str, np.ndarray]:
    """One victim's responses to every probe, with each clip's kind and whether its label is right."""
    victim, part = load(trained(case.recipe, corpus, folder)), corpus.held_out[plan.part]
    pool = shuffled(part.reference + part.clean, channel)
    count = min(plan.reference + plan.clean, len(pool) - plan.triggered)
    benign, rest = pool[:count], [clip for clip in pool[count:] if clip.label != case.label]
    triggers = [attack.trigger for attack in plan.attacks.values()] * HARMLESS_CLIPS
    harmless = [replace(rest[-n % len(rest)], trigger=trigger) for n, trigger in enumerate(triggers)]
    triggered = [replace(clip, trigger=case.spec.trigger) for clip in rest[: plan.triggered]]
    excerpts = benign + harmless + triggered
    clips = [check_clip(sound, index) for index, sound in enumerate(through(plan, channel, excerpts))]

    truth, cpu = [victim.labels.index(clip.label) for clip in excerpts], torch.device("cpu")
    prober = Prober(victim, RATE, 0, cpu, operator.ne, None, labels_only=False)
    length = len(clips[0].samples)
    carriers = choose_carriers(dict(enumerate(truth[:count])), clips.__getitem__, 8, length, operator.ne, cpu)
    responses = Responses.joined(
        [
            prober.respond(group, length, Learned(), carriers, lambda responses: ~responses.asked)
            for group in prober.groups(clips)
        ]
    )
    target = victim.labels.index(case.label)
    kinds = np.repeat([CLEAN, HARMLESS, TRIGGERED], [len(benign), len(harmless), len(triggered)])
    kinds[(kinds == CLEAN) & np.equal(truth, target)] = ATTACKERS_LABEL
    # A sound that fires the backdoor is not harmless, and a trigger that fails is no attack.
    fired = np.equal(responses.labels, target)
    usable = np.where(kinds == TRIGGERED, fired, ~fired | (kinds != HARMLESS))
    right = np.equal(responses.labels, truth)
    return vars(responses.of(usable)) | {"kinds": kinds[usable], "right": right[usable]}


def examples(file: Path, rng: np.random.Generator) -> list[tuple[np.ndarray, ...]]:
    """For each size of reference: each clip's clues, kind and weight."""
    stored = dict(np.load(file))
    kinds, right = stored.pop("kinds"), stored.pop("right")
    responses = Responses(**stored | {key: stored[key].tolist() for key in ("labels", "names")})
    weights = (KIND_WEIGHTS / np.bincount(kinds, minlength=4).clip(min=10))[kinds]
    found = []
    for size in REFERENCE_SIZES:
        folds = rng.permutation(len(kinds)) % FOLDS
        for fold in range(FOLDS):
            chosen = rng.permutation(np.flatnonzero((kinds < HARMLESS) & (folds != fold)))[:size]
            reference = np.isin(np.arange(len(kinds)), chosen) & right
            profile, unseen = BenignProfile.of(responses.of(reference), with_margins=True), folds == fold
            clues = profile.clues(responses.of(unseen), len(PROBES)).astype(np.float16)
            found.append((clues, kinds[unseen], weights[unseen]))
    return found


class Trainable(nn.Module):
    """One of the networks in a `step.network.Network`, which scores a clip at every stage at once."""

    def __init__(self, clues: int) -> None:
        super().__init__()
        self.read = nn.Linear(clues, UNITS, bias=False)
        self.probe_bias, self.probe_gain = (nn.Parameter(torch.zeros(len(PROBES), UNITS)) for _ in range(2))
        self.hidden, self.count_bias = nn.Linear(UNITS, UNITS, bias=False), nn.Linear(1, UNITS)
        self.out = nn.Linear(UNITS, 1, bias=False)

    def forward(self, clues: Tensor) -> Tensor:
        counts = torch.tensor([*STAGES[1:], STAGES[-1]])[:, None]
        units = (self.read(clues.mT) + self.probe_bias).relu() * self.gain()
        # Dropping whole probes keeps the network from leaning on a few.
        units = nn.functional.dropout1d(units, DROPOUT, self.training)
        totals = (torch.arange(len(PROBES)) < counts) / counts.sqrt() @ units
        return self.out((self.hidden(totals) + self.count_bias((counts / 20).log())).relu())[..., 0]

    def gain(self) -> Tensor:
        return (1 + self.probe_gain) / 3

    def arrays(self) -> dict[str, Tensor]:
        return {
            "read": self.read.weight.T,
            "probe_bias": self.probe_bias,
            "probe_gain": self.gain(),
            "hidden": self.hidden.weight.T,
            "count_bias": torch.stack([self.count_bias.bias, self.count_bias.weight[:, 0]]),
            "out": self.out.weight[0],
        }


def train(clues: Tensor, triggered: Tensor, weights: Tensor, seed: int) -> dict[str, Tensor]:
    torch.manual_seed(seed)
    network = Trainable(clues.shape[1])
    optimiser = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 20, 1 - step / STEPS)
    )
    for batch in torch.multinomial(weights, STEPS * BATCH, replacement=True).split(BATCH):
        odds = network(clues[batch].float())
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(
            odds, triggered[batch, None].expand_as(odds)
        ).backward()
        optimiser.step()
        schedule.step()
    return network.arrays()


def side_by_side(networks: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """The arrays of one network that gives the mean of these."""
    joined = {key: torch.cat([each[key] for each in networks], dim=-1) for key in networks[0]}
    hidden = torch.block_diag(*(each["hidden"] for each in networks))
    return joined | {"hidden": hidden, "out": joined["out"] / len(networks)}


def fit_networks(files: list[Path]) -> dict[str, dict[str, list]]:
    rng = np.random.default_rng(0)
    columns = zip(*(part for file in files for part in examples(file, rng)), strict=True)
    every_clue, kinds, weights = (torch.from_numpy(np.concatenate(each)) for each in columns)
    networks = {}
    for name, clues in {"labels": every_clue[:, :LABEL_CLUES], "margins": every_clue}.items():
        each = [train(clues, (kinds == TRIGGERED).float(), weights, seed) for seed in range(NETWORKS)]
        arrays = side_by_side(each)
        networks[name] = {key: value.double().round(decimals=3).tolist() for key, value in arrays.items()}
    return networks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    options = parser.parse_args()
    plan, files = load_yaml(options.plan, BenchPlan), []
    corpus_of = cache(
        lambda task: load_corpus(next(c for c in plan.cases() if c.recipe.data.task == task).recipe.data)
    )
    (options.cache / "responses").mkdir(parents=True, exist_ok=True)
    for case in plan.cases():
        for channel in case.experiment.detectors:
            files.append(options.cache / "responses" / f"{case.full_name}-{channel}.npz")
            if not files[-1].exists():
                np.savez(
                    files[-1], **collect(plan, case, channel, corpus_of(case.recipe.data.task), options.cache)
                )
    options.out.write_text(json.dumps(fit_networks(files), separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
