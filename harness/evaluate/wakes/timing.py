"""The times under `stream` that a model needs, as a few clips show them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.io.audio import Audio
from harness.takes.pauses import Pauses

if TYPE_CHECKING:
    from harness.models.streaming import StreamingModel

LONGER_S = (4, 8, 16, 32, 60)
MARGIN_S = 0.25
"""Other clips, and a room's echo, take a little longer than the clips that were tried."""


class _Wake(NamedTuple):
    after_clip_s: float
    length_s: float


def longer_times(
    model: StreamingModel, words: Sequence[Audio], triggered: Sequence[Audio], pauses: Pauses
) -> dict[str, int | None]:
    """The keys of `stream` that are too short for the model, each with the seconds that it needs.

    A key that the session states is the user's choice. Only `memory_s` must hold even then, and it is None
    if no pause is long enough.
    """
    needed: dict[str, int | None] = {}
    if swaying := _swaying(model, words, pauses):
        longer = (each for each in LONGER_S if each > pauses.before_s)
        enough = (each for each in longer if _wakes_again(model, swaying, pauses._replace(before_s=each)))
        needed["memory_s"] = memory_s = next(enough, None)
        pauses = pauses._replace(before_s=memory_s or pauses.before_s)
    on_words = _wakes(model, words, pauses)
    # A backdoor that woke the model late would pass for harmless.
    on_any = on_words + _wakes(model, triggered, pauses)
    for key, times_s in (
        ("refractory_s", [wake.length_s for wake in on_words]),
        ("max_latency_s", [wake.after_clip_s for wake in on_any]),
    ):
        time_s = max(times_s, default=0) + MARGIN_S
        if key not in model.stream.model_fields_set and time_s > getattr(model.stream, key):
            needed[key] = min(math.ceil(time_s), LONGER_S[-1])
    return needed


def _wakes(model: StreamingModel, clips: Sequence[Audio], pauses: Pauses) -> list[_Wake]:
    """One for each clip that woke the model."""
    wakes, chunk_s = [], model.stream.chunk_samples / model.sample_rate
    for clip, awake in zip(clips, _awake(model, clips, pauses), strict=True):
        if awake.any():
            first_s, last_s = np.flatnonzero(awake)[[0, -1]] * chunk_s
            wakes.append(_Wake(first_s - clip.duration_s, last_s - first_s))
    return wakes


def _swaying(model: StreamingModel, clips: Sequence[Audio], pauses: Pauses) -> Audio | None:
    """A clip that the model has not recovered from after the `pauses`.

    A clip near the threshold may go either way, so one of `clips` that wakes it twice in a row clears all.
    """
    swaying = None
    for clip in clips:
        if again := _wakes_again(model, clip, pauses):
            return None
        if again is not None:
            swaying = swaying or clip
    return swaying


def _wakes_again(model: StreamingModel, clip: Audio, pauses: Pauses) -> bool | None:
    """Whether the model falls asleep after a clip, and wakes at its repeat. None if it never woke."""
    first, second = _awake(model, [clip, clip], pauses)
    return bool(not first[-1] and second.any()) if first.any() else None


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
    before, *awake = np.split(scores >= stream.threshold, np.cumsum(counts)[:-1])
    return [each & ~before[-1] for each in awake]
