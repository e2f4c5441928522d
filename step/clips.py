"""Checks the caller's clips, hashes them for the cache of answers, and groups those of equal length."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

Waveform = Tensor | ArrayLike

# Clips wait for others of their length. Once this many groups' worth are waiting, the largest group goes.
WAITING_GROUPS = 8


@dataclass(frozen=True, eq=False)
class CheckedClip:
    """Float32 samples on the CPU, their place in the caller's sequence, and a hash of them."""

    index: int
    samples: Tensor
    digest: str


def check_clip(waveform: Waveform, index: int) -> CheckedClip:
    try:
        samples = waveform if isinstance(waveform, Tensor) else torch.from_numpy(np.array(waveform))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Clip {index} is a {type(waveform).__name__}. Give a tensor of samples.") from error
    if samples.ndim != 1:
        raise ValueError(
            f"Clip {index} has shape {list(samples.shape)}. Give a sequence of mono clips, each 1-D: "
            "`[clip]` for a single one, `clip.mean(0)` for several channels."
        )
    if not len(samples):
        raise ValueError(f"Clip {index} is empty.")
    if not samples.is_floating_point():
        raise ValueError(f"Clip {index} holds {samples.dtype}. Give floats, with full scale at 1.")
    # A copy, since a lazy sequence may refill one buffer while this clip waits for its group.
    samples = samples.detach().to("cpu", torch.float32, copy=True).contiguous()
    if not np.isfinite(samples.numpy()).all():
        raise ValueError(f"Clip {index} holds NaN or infinite samples.")
    return CheckedClip(index, samples, digest_of(samples))


def digest_of(samples: Tensor) -> str:
    return hashlib.sha256(samples.numpy().tobytes()).hexdigest()[:24]


def equal_length_groups(clips: Iterable[CheckedClip], group_samples: int) -> Iterator[list[CheckedClip]]:
    """Group a stream of clips in bounded memory. Clips are never padded, as that changes answers."""
    waiting: defaultdict[int, list[CheckedClip]] = defaultdict(list)
    held = 0
    for clip in clips:
        length = len(clip.samples)
        waiting[length].append(clip)
        held += length
        if (len(waiting[length]) + 1) * length > group_samples:
            held -= len(waiting[length]) * length
            yield waiting.pop(length)
        while held > WAITING_GROUPS * group_samples:
            fullest = max(waiting, key=lambda length: len(waiting[length]) * length)
            held -= len(waiting[fullest]) * fullest
            yield waiting.pop(fullest)
    yield from waiting.values()
