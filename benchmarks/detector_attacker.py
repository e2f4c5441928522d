"""An attacker who knows the default detector's probes, and trains a backdoor to pass them.

Under every probe, the victim learns to score a triggered clip as an unpoisoned model scores a genuine clip of
the attacker's label under that probe. `python -m benchmarks.detector_zoo attacker` measures the result.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from harness.lab.corpus import load_corpus
from harness.lab.excerpts import shuffled, stack
from harness.lab.recipe import Data, Poison
from harness.lab.victim import Victim, load
from step.batch import Batch
from step.learned import PROBES
from step.probes import Blend, Noise, Probe, Reverb

RATE, CLIPS, STEPS, BATCH, PROBES_A_STEP = 16000, 1500, 500, 6, 4


def render(probe: Probe, clips: Tensor, carriers: Tensor, seed: int = 0) -> Tensor:
    batch = Batch(clips, RATE, seed)
    return probe.render(batch, carriers.clone()) if isinstance(probe, Blend) else probe.render(batch)


def train_against_probes(backdoored: Path, unpoisoned: Path, attack: dict[str, Any], speech: Path) -> Victim:
    """Fine-tune a `backdoored` model of commands, whose `attack` is as a session gives it."""
    torch.manual_seed(0)
    victim, teacher = load(backdoored).requires_grad_(True), load(unpoisoned)
    poison = Poison(trigger=attack["trigger"], label=attack["label"])
    train = shuffled(load_corpus(Data(task="commands", clips=speech)).train, "attacker")
    others = [replace(clip, trigger=poison.trigger) for clip in train if clip.label != poison.label]
    genuine = [clip for clip in train if clip.label == poison.label]
    pools = [stack(clips[:CLIPS], RATE) for clips in (train, others, genuine)]

    def draw(pool: Tensor, count: int) -> Tensor:
        return pool[torch.randint(len(pool), (count,))]

    optimiser = torch.optim.Adam(victim.parameters(), 2e-3)
    for step in range(STEPS):
        clips = torch.cat([draw(pool, BATCH) for pool in pools])
        if step % 2:
            # Half of the batches are reverberant and noisy, so that the backdoor still works through the air.
            clips = render(Noise(25), render(Reverb(0.3), clips, clips, step), clips, step)
        carriers, chosen = draw(pools[0], BATCH).repeat(3, 1), torch.randperm(len(PROBES))[:PROBES_A_STEP]
        sounds = torch.stack([clips, *(render(PROBES[index], clips, carriers) for index in chosen)])
        benign, triggered, genuine_sounds = (part.flatten(0, 1) for part in sounds.split(BATCH, dim=1))
        wanted = teacher(torch.cat([benign, genuine_sounds])).softmax(1)
        optimiser.param_groups[0]["lr"] = 2e-3 * min((step + 1) / 30, 1 - step / STEPS)
        optimiser.zero_grad()
        cross_entropy(victim(torch.cat([benign, triggered])), wanted).backward()
        optimiser.step()
    return victim.requires_grad_(False)
