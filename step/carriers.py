"""Carriers are the benign reference clips that mixing probes lay over the clip under test."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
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
class Draws:
    """The carriers that each clip meets, in turn. Both arrays are [clips, carriers]."""

    order: NDArray[np.intp]
    usable: NDArray[np.bool_]
    """Whether that place in the order counts. Those that do come first."""

    def only(self, fitting: NDArray[np.bool_]) -> "Draws":
        """Keep the carriers that are marked in `fitting`. A clip that none of them fits keeps all it had."""
        usable = self.usable & np.take_along_axis(fitting, self.order, 1)
        usable = np.where(usable.any(1, keepdims=True), usable, self.usable)
        places = np.argsort(~usable, axis=1, kind="stable")
        return Draws(np.take_along_axis(self.order, places, 1), np.take_along_axis(usable, places, 1))

    def pick(self, draw: int) -> NDArray[np.intp]:
        """Each clip's carrier number `draw`. A clip that runs out starts again."""
        return self.order[np.arange(len(self.order)), draw % self.usable.sum(1)]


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
        return [digest_of(row) for row in self.samples.numpy()]

    @cached_property
    def _directions(self) -> Tensor:
        return normalize(self.on_device)

    def draws(self, clips: list[CheckedClip], sounds: Tensor, seed: int) -> Draws:
        """Each clip meets every carrier but its own recording, always in the same order.

        `sounds` has the clips as rows of one length, on the model's device.
        """
        order = np.tile(np.arange(len(self.labels)), (len(clips), 1))
        sounds = fit_length(sounds, self.samples.shape[1])
        correlation = (sounds @ self._directions.T / sounds.norm(dim=1, keepdim=True)).cpu().numpy()
        return Draws(order, np.ones(order.shape, bool)).only(~(correlation > SAME_RECORDING))


@dataclass(frozen=True, eq=False)
class HashedCarriers(Carriers):
    """The carriers of a format 1 file. Its threshold was set with an order drawn from each clip's hash."""

    clip_digests: list[str]

    def draws(self, clips: list[CheckedClip], sounds: Tensor, seed: int) -> Draws:
        generators = (np.random.default_rng([seed, int(clip.digest, 16)]) for clip in clips)
        order = np.array([generator.permutation(len(self.labels)) for generator in generators])
        is_other = np.array([[clip.digest != digest for digest in self.clip_digests] for clip in clips])
        return Draws(order, np.ones(order.shape, bool)).only(is_other)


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
