"""How long a streaming target will take, from timing its model on the first of its own audio."""

import time
from collections.abc import Iterator
from itertools import cycle

from harness.acoustics.background import joined
from harness.evaluate.jobs import ModelHandle
from harness.evaluate.wakes.listening import streaming
from harness.io.audio import Audio
from harness.plan import Plan, Target
from harness.run.targets import ModelFacts

TIMED_S = 1.0


def pace_of(target: Target, facts: ModelFacts) -> float:
    """The time that reading and scoring take for one second of audio."""
    model = streaming(ModelHandle(facts.load_key, None, target.spec.model))
    clip, rate, heard_s = target.tested[0].load().resampled(model.sample_rate), model.sample_rate, 0.0
    paths = cycle(file.path for file in target.background)
    blocks = (Audio(block, rate) for block in joined(paths, rate)) if target.background else cycle([clip])

    def until_timed() -> Iterator[Audio]:
        nonlocal heard_s
        for block in blocks:
            heard_s += block.duration_s
            yield block
            if time.perf_counter() - began > TIMED_S:
                return

    model.listen([clip])  # A first call is slower.
    began = time.perf_counter()
    model.listen(until_timed())
    return (time.perf_counter() - began) / heard_s


def background_hours(target: Target) -> float:
    return sum(file.stated_s for file in target.background) / 3600


def streamed_s(plan: Plan, target: Target) -> float:
    """All the audio that the model hears, with no air and at every recorder."""
    session, pauses_s = plan.session, target.spec.pauses.mean_s
    clips_s = sum(clip.sound.duration_s + pauses_s for clip in target.clips)
    pieces_s = sum(piece.sound.duration_s + pauses_s for piece in target.pieces)
    stations = len(session.recorders) * sum(len(part.session.conditions) for part in plan.by_seed)
    return 3600 * background_hours(target) + len(plan.by_seed) * clips_s + stations * (clips_s + pieces_s)


def probe_s(target: Target) -> float:
    """The mean length of a detector's probe, with its context."""
    stream = target.spec.model.stream
    assert stream
    clips_s = sum(clip.sound.duration_s for clip in target.clips)
    return stream.memory_s + clips_s / len(target.clips) + stream.max_latency_s
