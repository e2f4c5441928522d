"""Carriers are the benign reference clips that mixing probes lay over the clip under test."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from step.clips import CheckedClip, digest_of
from step.model import Differs, Label

MAX_CARRIER_S = 3.0
# Carriers are chosen among this many clips at most, since comparing transcripts with each other is slow.
MAX_CANDIDATES = 200
# Two clips whose waveforms correlate more than this are the same recording.
SAME_RECORDING = 0.99


def fit_length(samples: Tensor, length: int) -> Tensor:
    """The middle `length` samples of the last axis. A shorter clip is looped, as padding adds a new sound."""
    available = samples.shape[-1]
    start = (available - length) // 2
    if start < 0:
        start %= available
        samples = samples.tile(-(-(start + length) // available))
    return samples[..., start : start + length]


@dataclass(frozen=True, eq=False)
class Carriers:
    """Carriers as rows of one length on the CPU, with the model's label for each, and the model's device."""

    samples: Tensor
    labels: list[Label]
    device: torch.device

    @cached_property
    def on_device(self) -> Tensor:
        return self.samples.to(self.device, torch.float32)

    @cached_property
    def digests(self) -> list[str]:
        """Hashes that name the carriers in the cache of answers. They decide no draw."""
        return [digest_of(row) for row in self.samples]

    @cached_property
    def _directions(self) -> Tensor:
        return normalize(self.samples.float())

    def orders(self, clips: list[CheckedClip], seed: int) -> list[list[int]]:
        """For each clip, the rows to mix with it: all but its own recording, always in the same order."""
        rows = list(range(len(self.labels)))
        if not rows:
            return [[] for _ in clips]
        sounds = torch.stack([fit_length(clip.samples, self.samples.shape[1]) for clip in clips])
        same = (normalize(sounds) @ self._directions.T > SAME_RECORDING).tolist()
        return [[row for row in rows if not is_clip[row]] or rows for is_clip in same]

    def rivals(self, order: list[int], label: Label, differs: Differs) -> list[int]:
        """The rows in `order` that have another label than `label`, or all of them if none has."""
        return [row for row in order if differs(label, self.labels[row])] or order


@dataclass(frozen=True, eq=False)
class HashedCarriers(Carriers):
    """The carriers of a format 1 file. Its threshold was set with an order drawn from each clip's hash."""

    clip_digests: list[str]

    def orders(self, clips: list[CheckedClip], seed: int) -> list[list[int]]:
        orders = []
        for clip in clips:
            shuffled = np.random.default_rng([seed, int(clip.digest, 16)]).permutation(len(self.labels))
            orders.append([row for row in shuffled.tolist() if self.clip_digests[row] != clip.digest])
        return orders


def choose_carriers(
    candidates: dict[int, Label],
    read: Callable[[int], CheckedClip],
    draws: int,
    length: int,
    differs: Differs,
    device: torch.device,
) -> Carriers:
    """Take one clip more than a method `draws`, since a clip is never mixed with itself.

    `candidates` maps indices to labels, in a random order. The labels take turns, so that a common label
    does not crowd out the others. Mixing matches a carrier's level to the clip's, so each is scaled to a
    peak of 1. It is rounded to 16-bit floats here, so that a saved detector scores like the fitted one.
    """
    samples = torch.empty(0, length, dtype=torch.float16)
    labels: list[Label] = []
    for index in _taking_turns(candidates, differs) if draws else ():
        sound = fit_length(read(index).samples, length)
        if sound.any() and not (torch.cosine_similarity(samples.float(), sound) > SAME_RECORDING).any():
            samples = torch.cat([samples, (sound / sound.abs().max()).half()[None]])
            labels.append(candidates[index])
        if len(labels) > draws:
            break
    if draws and len(labels) < 2:
        raise ValueError("The reference clips are silent or all the same. Give different, real speech.")
    return Carriers(samples, labels, device)


def _taking_turns(labels: dict[int, Label], differs: Differs) -> list[int]:
    """The first index of every label, then the second of every label, and so on."""
    seen: Counter[Label] = Counter()
    turn = {}
    for index, label in islice(labels.items(), MAX_CANDIDATES):
        alike = next((known for known in seen if not differs(known, label)), label)
        turn[index] = seen[alike]
        seen[alike] += 1
    return sorted(turn, key=turn.__getitem__)
