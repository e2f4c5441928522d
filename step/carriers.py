"""Carriers: the benign clips that mixing probes lay over the clip under test."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from step.clips import Clip
from step.model import Differs, Label

MAX_CARRIERS = 48
MAX_CARRIER_S = 6.0


def fit_length(samples: Tensor, length: int) -> Tensor:
    """The middle of the last axis, looped both ways if it is too short. Padding would be a new sound."""
    available = samples.shape[-1]
    start = (available - length) // 2
    if start < 0:
        start %= available
        samples = samples.tile(-(-(start + length) // available))
    return samples[..., start : start + length]


@dataclass(frozen=True, eq=False)
class Carriers:
    """Reference clips as rows of one length, with their hashes and the model's labels for them."""

    samples: Tensor
    digests: list[str]
    labels: list[Label]

    @classmethod
    def of(cls, clips: list[Clip], labels: list[Label], sample_rate: int, device: torch.device) -> "Carriers":
        length = min(max(len(clip.samples) for clip in clips), round(MAX_CARRIER_S * sample_rate))
        samples = torch.stack([fit_length(clip.samples, length) for clip in clips])
        return cls(samples.to(device), [clip.digest for clip in clips], labels)

    def order(self, clip: Clip, seed: int) -> list[int]:
        """The rows to mix with `clip`, never itself, in an order that only it and the seed decide."""
        shuffled = np.random.default_rng([seed, int(clip.digest, 16)]).permutation(len(self.digests))
        return [row for row in shuffled.tolist() if self.digests[row] != clip.digest]

    def rivals(self, order: list[int], label: Label, differs: Differs) -> list[int]:
        """Those of `order` that have another label, or all of them if none has."""
        return [row for row in order if differs(label, self.labels[row])] or order
