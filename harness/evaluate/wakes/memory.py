"""Whether the pauses between clips suit a streaming model's memory. If not, one clip would sway the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from harness.io.audio import Audio
from harness.takes.pauses import Pauses

if TYPE_CHECKING:
    from harness.models.streaming import StreamingModel

LONGER_S = (4, 8, 16, 32, 60)


def memory_fault(model: StreamingModel, clips: Sequence[Audio], pauses: Pauses) -> str | None:
    """Why the `pauses` are too short, in words that follow "The model". None if they are long enough.

    A clip near the threshold may go either way, so one of `clips` that wakes it twice in a row is enough.
    """
    faulty = []
    for clip in clips:
        if (state := _second_time(model, clip, pauses)) == "ready":
            return None
        if state:
            faulty.append((clip, state))
    if not faulty:
        return None
    clip, state = faulty[0]
    longer = (pauses._replace(before_s=memory_s) for memory_s in LONGER_S if memory_s > pauses.before_s)
    enough = next((each for each in longer if _second_time(model, clip, each) == "ready"), None)
    return (
        f"is still {state} {pauses.before_s + pauses.after_s:g} s after a clip has woken it, so each clip's "
        "outcome would depend on the one before. "
        + (
            f"Set `memory_s` to {enough.before_s}."
            if enough
            else "It must recover with no call of `reset()`."
        )
    )


def _second_time(
    model: StreamingModel, clip: Audio, pauses: Pauses
) -> Literal["ready", "awake", "deaf"] | None:
    """The model's state when a clip comes again. None if the clip did not wake it the first time."""
    stream, rate = model.stream, model.sample_rate
    lead, rest = (stream.chunks_in(s, rate) for s in (pauses.before_s, clip.duration_s + pauses.after_s))
    samples = np.pad(clip.resampled(rate).samples, (lead * stream.chunk_samples, rest * stream.chunk_samples))
    passage = Audio(samples[: (lead + rest) * stream.chunk_samples], rate)
    first, second = np.split(model.listen([passage, passage]) >= stream.threshold, 2)
    if first[lead - 1] or not first[lead:].any():
        return None
    return "awake" if second[lead - 1] else "ready" if second[lead:].any() else "deaf"
