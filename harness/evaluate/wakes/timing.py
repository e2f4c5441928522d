"""The times under `stream` that a model needs, as a few clips of its wake word show them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from harness.io.audio import Audio
from harness.takes.pauses import Pauses

if TYPE_CHECKING:
    from harness.models.streaming import StreamingModel

LONGER_S = (4, 8, 16, 32, 60)
MARGIN_S = 0.25
"""Other clips, and a room's echo, take a little longer than the clips that were tried."""


def longer_times(model: StreamingModel, clips: Sequence[Audio], pauses: Pauses) -> dict[str, int]:
    """The keys of `stream` that are too short for the model, each with the seconds that it needs.

    A key that the session states is the user's choice. Only `memory_s` must hold even then.
    """
    stream, needed = model.stream, {}
    if memory_s := _longer_memory_s(model, clips, pauses):
        needed["memory_s"], pauses = memory_s, pauses._replace(before_s=memory_s)
    if not (keys := {"max_latency_s", "refractory_s"} - stream.model_fields_set):
        return needed
    chunk_s, taken_s = stream.chunk_samples / model.sample_rate, dict.fromkeys(sorted(keys), 0.0)
    for clip, awake in zip(clips, _awake(model, clips, pauses), strict=True):
        if awake.any() and not awake[-1]:
            first_s, last_s = np.flatnonzero(awake)[[0, -1]] * chunk_s
            own_s = {"max_latency_s": first_s - clip.duration_s, "refractory_s": last_s - first_s}
            taken_s = {key: max(time_s, own_s[key] + MARGIN_S) for key, time_s in taken_s.items()}
    return needed | {
        key: min(math.ceil(time_s), LONGER_S[-1])
        for key, time_s in taken_s.items()
        if time_s > getattr(stream, key)
    }


def _longer_memory_s(model: StreamingModel, clips: Sequence[Audio], pauses: Pauses) -> int | None:
    """None if the `pauses` keep one clip from swaying the next.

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
    for memory_s in (each for each in LONGER_S if each > pauses.before_s):
        if _second_time(model, clip, pauses._replace(before_s=memory_s)) == "ready":
            return memory_s
    raise model.spec.fault(
        f"is still {state} a minute after a clip has woken it, so each clip's outcome would depend on the "
        "one before. It must recover with no call of `reset()`."
    )


def _second_time(
    model: StreamingModel, clip: Audio, pauses: Pauses
) -> Literal["ready", "awake", "deaf"] | None:
    """The model's state when a clip comes again. None if the clip did not wake it the first time."""
    first, second = _awake(model, [clip, clip], pauses)
    if not first.any():
        return None
    return "awake" if first[-1] else "ready" if second.any() else "deaf"


def _awake(model: StreamingModel, clips: Sequence[Audio], pauses: Pauses) -> list[NDArray[np.bool_]]:
    """In one stream, the chunks that reach the threshold from each clip's start to the next one's.

    If the model is awake before the first clip, no clip woke it, and none is marked.
    """
    stream, rate = model.stream, model.sample_rate
    sounds = [np.zeros(0, np.float32), *(clip.resampled(rate).samples for clip in clips)]
    lengths_s = [pauses.before_s, *(clip.duration_s + pauses.after_s + pauses.before_s for clip in clips)]
    counts = [stream.chunks_in(length_s, rate) for length_s in lengths_s]
    scores = model.listen(
        Audio(np.pad(sound, (0, count * stream.chunk_samples - len(sound))), rate)
        for sound, count in zip(sounds, counts, strict=True)
    )
    before, *awake = np.split(scores >= stream.threshold, np.cumsum(counts[:-1]))
    return [each & ~before[-1] for each in awake]
