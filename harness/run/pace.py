"""How long hours of audio will take, from timing the model and the simulator on the first of it."""

import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from harness.acoustics.background import joined
from harness.evaluate.jobs import ModelHandle
from harness.evaluate.wakes.listening import streaming
from harness.io.audio import Audio
from harness.plan import Plan, Target
from harness.rig.simulated import simulate
from harness.run.targets import ModelFacts
from harness.takes import Source, write_takes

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


def simulation_pace(plan: Plan) -> float | None:
    """The time that simulating and aligning take for one second of playback, over all recorders.

    None unless a background is simulated, as only that takes long.
    """
    session, condition = plan.session, next(iter(plan.session.conditions))
    piece = next((piece for target in plan.targets for piece in target.pieces), None)
    recorders = (session.recorder(name, condition) for name in session.recorders)
    specs = [recorder.spec.simulate for recorder in recorders if recorder.spec.simulate]
    if not (piece and specs):
        return None
    # Importing the aligner takes most of a second, which other sessions need not wait for.
    from harness.align import align

    with tempfile.TemporaryDirectory() as temporary:
        # The first and shorter take pays for what happens only once.
        for clip in (plan.targets[0].tested[0], piece):
            source = Source(clip.clip_id, "", clip.sound.duration_s, clip.load)
            [take] = write_takes(
                Path(temporary),
                [source],
                condition="",
                sample_rate=plan.sample_rate,
                gain_db=session.gain_db(condition),
            )
            began = time.perf_counter()
            for spec in specs:
                simulate(take.playback, spec, 0, recording := Path(temporary, "recording.wav"))
                align(recording, [take])
    return (time.perf_counter() - began) / take.duration_s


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
