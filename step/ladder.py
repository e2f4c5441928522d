"""A ladder of lengths, so that the probes of clips of different lengths can share a call of the model.

The model always hears the clip itself whole. Its probes are made from a copy that is cut to the rung below,
by dropping its quietest moments. Cutting off an end would be simpler, but that is where many triggers lie.
"""

from dataclasses import dataclass

import numpy as np

from step.clips import CheckedClip, Samples

# Rungs are multiples of this, which the frames of most models divide.
STEP_S = 0.08
# A rung's number of steps has this many leading bits. That gives eight rungs for each doubling of length.
BITS = 4
SHORTEST_STEPS = 6
FRAME_S = 0.02


@dataclass(frozen=True)
class Ladder:
    """The usual length of the reference is a rung too, so a model of one fixed input size gets no other."""

    sample_rate: int
    usual_length: int

    def rung(self, clip: CheckedClip) -> int:
        """The length of this clip's probes."""
        step = max(1, round(STEP_S * self.sample_rate))
        steps = len(clip) // step
        if len(clip) == self.usual_length or steps < SHORTEST_STEPS:
            return len(clip)
        spare = max(0, steps.bit_length() - BITS)
        return (steps >> spare << spare) * step


def shortened(samples: Samples, length: int, sample_rate: int) -> Samples:
    """`length` samples: the clip without its quietest frames."""
    if len(samples) == length:
        return samples
    frame = max(1, round(FRAME_S * sample_rate))
    whole, odd = divmod(len(samples), frame)
    frames = samples[: whole * frame].reshape(whole, frame)
    by_loudness = np.einsum("ij,ij->i", frames, frames).argsort(kind="stable")
    dropped, rest = divmod(len(samples) - length, frame)
    kept = np.ones((whole + 1, frame), bool)
    kept[by_loudness[:dropped]] = kept[by_loudness[dropped], :rest] = False
    return samples[kept.ravel()[: whole * frame + odd]]
