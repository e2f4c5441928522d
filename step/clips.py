"""Checks the caller's clips, and gathers those that can be probed together."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Waveform = Tensor | ArrayLike
Samples = NDArray[np.float32]

# Clips wait for others of their length. Once this many groups' worth are waiting, the largest group goes.
WAITING_GROUPS = 8
MOST_CLIPS = 2048


@dataclass(frozen=True, eq=False)
class CheckedClip:
    """A clip's samples, and its place in the caller's sequence."""

    index: int
    array: Samples
    energy: float
    """The sum of the squared samples."""

    def __len__(self) -> int:
        return len(self.array)

    @property
    def samples(self) -> Tensor:
        return torch.from_numpy(self.array)

    @property
    def variance(self) -> float:
        """This runs for every clip, and `einsum` adds several times as fast as `sum` or `var`."""
        return self.energy / len(self) - (float(np.einsum("i->", self.array)) / len(self)) ** 2

    @cached_property
    def digest(self) -> str:
        return digest_of(self.array)


def check_clip(waveform: Waveform, index: int, *, copy: bool = True) -> CheckedClip:
    """`copy` is for a lazy sequence, which may refill one buffer while this clip waits for its group."""
    if isinstance(waveform, Tensor):
        waveform = (waveform.float() if waveform.is_floating_point() else waveform).numpy(force=True)
    try:
        samples = np.asarray(waveform)
    except (TypeError, ValueError):
        samples = np.empty(0, object)
    if samples.dtype.kind not in "biufc":
        raise ValueError(f"Clip {index} is a {type(waveform).__name__}. Give a tensor of samples.")
    if samples.ndim != 1:
        raise ValueError(
            f"Clip {index} has shape {list(samples.shape)}. Give a sequence of mono clips, each 1-D: "
            "`[clip]` for a single one, `clip.mean(0)` for several channels."
        )
    if not len(samples):
        raise ValueError(f"Clip {index} is empty.")
    if samples.dtype.kind != "f":
        raise ValueError(f"Clip {index} holds {samples.dtype}. Give floats, with full scale at 1.")
    array = samples.astype(np.float32, order="C", copy=copy or not samples.flags.writeable)
    # A product with `@` would wake BLAS's threads, which then spin on the cores that the model needs.
    energy = float(np.einsum("i,i->", array, array))
    if not math.isfinite(energy):
        raise ValueError(f"Clip {index} holds NaN or infinite samples.")
    return CheckedClip(index, array, energy)


def digest_of(samples: NDArray[np.floating]) -> str:
    return hashlib.sha256(np.ascontiguousarray(samples).data).hexdigest()[:24]


def groups_of(
    clips: Iterable[CheckedClip], length_of: Callable[[CheckedClip], int], group_samples: int
) -> Iterator[list[CheckedClip]]:
    """Group a stream of clips by `length_of`, in bounded memory."""
    waiting: defaultdict[int, list[CheckedClip]] = defaultdict(list)
    held = 0
    for clip in clips:
        length = length_of(clip)
        group = waiting[length]
        group.append(clip)
        held += length
        if (len(group) + 1) * length > group_samples or len(group) == MOST_CLIPS:
            held -= len(group) * length
            yield waiting.pop(length)
        while held > WAITING_GROUPS * group_samples:
            fullest = max(waiting, key=lambda length: len(waiting[length]) * length)
            held -= len(waiting[fullest]) * fullest
            yield waiting.pop(fullest)
    yield from waiting.values()
