"""What a session will cost and where it may disappoint, before anything is played."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from harness.errors import InputError
from harness.evaluate.jobs import close_models
from harness.evaluate.odds import forecast, forecast_wakes
from harness.evaluate.wakes.figures import false_accepts
from harness.io.terminal import say, warn
from harness.plan import Clip, Plan, Target, blaming, make_plan
from harness.results import wording
from harness.run.pace import background_hours, pace_of, probe_s, simulation_pace, streamed_s
from harness.run.targets import ModelFacts, clean_wake_words, witnesses
from harness.run.wake_targets import recorder_beside, suit_models
from harness.run.workers import Workers
from harness.takes import estimate_duration_s

USUAL_RECORDING_RATE = 48_000
QUERIES_TO_TRY = 120
QUERIES_TO_ADMIT_A_LABEL = 6
QUERIES_TO_SAVE = 32


def check(path: Path) -> None:
    plan, facts = suit_models(make_plan(path), None, None, Workers())
    session = plan.session
    paces = {each.name: pace_of(each, facts[each.name]) for each in plan.targets if each.spec.model.stream}
    close_models()
    if session.loudspeaker:
        from harness.rig.attached.devices import check_devices
        from harness.rig.checker import check_rate
        from harness.run.bands import trigger_bands

        bands = trigger_bands(plan)
        with blaming(path, "loudspeaker and recorders"):
            output, _ = check_devices(session.loudspeaker, session.microphones)
            check_rate(bands, output)

    warnings = list(plan.notes)
    for target in plan.targets:
        model = facts[target.name]
        for line in _described(plan, target, model, paces.get(target.name)):
            say(line)
        warnings += [f"{target.name}: {note}" for note in [*model.notes, *_concerns(plan, target)]]
    durations_s = [clip.sound.duration_s for clip in plan.playlist.values()]
    each_s = estimate_duration_s(durations_s, session.playback.tail_s + session.pauses.mean_s)
    minutes, clips = each_s * len(session.conditions) / 60, _clips(plan)
    background = " and the background" if len(clips) < len(durations_s) else ""
    where = "in the room" if session.in_room else "simulated"
    say(f"{len(clips)} clips{background} to play under {len(session.conditions)} condition(s).")
    say(f"{minutes:.1f} minutes of playback, {where}, for {len(session.recorders)} recorder(s).")
    if pace := simulation_pace(plan):
        say(f"Simulating and aligning take about {_duration(60 * minutes * pace)} on one core.")
    say(f"About {_disk_bytes(plan, 60 * minutes) / 1e9:.1f} GB of disk.")
    for warning in dict.fromkeys(warnings):
        warn(warning)


def _described(plan: Plan, target: Target, facts: ModelFacts, pace: float | None) -> Iterator[str]:
    """`pace` is the time that a streaming model takes for a second of audio."""
    session, model, counts = plan.session, target.spec.model, Counter(clip.attack for clip in target.tested)
    if model.log:
        beside = recorder_beside(session, model.log)
        yield f"{target.name}: a closed device beside {beside}, with the log {model.name}."
    else:
        yield f"{target.name}: {model.name} answers at {facts.sample_rate} Hz on {facts.device}."
    triggered = "".join(f", {counts[attack]} triggered by {attack}" for attack in target.spec.attacks)
    yield f"  {len(target.reference)} reference clips, {counts[None]} clean{triggered}."
    if hours := background_hours(target):
        least = f"{wording.amount(false_accepts(0, hours).high)} false accepts an hour"
        yield f"  {wording.hours(hours)} of background. At best, it shows fewer than {least}."
    most, usual = count_queries(plan, target)
    if target.reference or not model.wake:
        uncounted = [name for name, spec in session.detectors.items() if spec.python and not spec.max_queries]
        apart = f", apart from those of {wording.listing(uncounted)}" * bool(uncounted and target.reference)
        usually = f", and usually under {usual:,}" * (usual < most)
        yield f"  At most {most:,} queries{apart}{usually}."
    if pace:
        heard_s, speed = streamed_s(plan, target), f"{wording.amount(1 / pace)} times real time"
        yield f"  Streaming {_duration(heard_s)} takes about {_duration(heard_s * pace)}, at {speed}."
        if target.reference:
            yield f"  The queries take about {_duration(usual * probe_s(target) * pace)} more."


def _duration(seconds: float) -> str:
    return wording.hours(seconds / 3600) if seconds >= 60 else f"{math.ceil(seconds)} s"


def _disk_bytes(plan: Plan, playback_s: float) -> float:
    """Takes, sources, recordings and captures, at four bytes a sample."""
    session = plan.session
    sources_s = sum(clip.sound.duration_s for clip in _clips(plan))
    rate = plan.sample_rate
    simulated = (each.spec.simulate for each in session.rig)
    rates = [spec.with_profile().sample_rate or rate if spec else USUAL_RECORDING_RATE for spec in simulated]
    recorded_s = playback_s + sources_s * len(session.conditions)
    return 4 * (rate * (playback_s + sources_s) + sum(rates) * recorded_s)


def _clips(plan: Plan) -> list[Clip]:
    return [clip for clip in plan.playlist.values() if clip.role != "background"]


def count_queries(plan: Plan, target: Target) -> tuple[int, int]:
    """The most queries that a target can need, and the usual number. Shared answers only lower both.

    Clips that a detector is fitted on get every probe, and triggered ones nearly always do. Each recorder's
    captures are scored twice, since they are also judged under digital calibration.
    """
    session = plan.session
    stations = len(session.recorders) * len(session.conditions)
    digital = len(plan.by_seed)
    most = usual = _checking_queries(plan, target)
    if not target.reference:
        return (total := most + (digital + stations) * len(target.tested)), total
    held_out, clean = len(target.held_out), sum(clip.role == "clean" for clip in target.tested)
    scorings = (digital + stations) * len(target.clips) + stations * len(target.tested)
    for spec in session.detectors.values():
        method = spec.built_in
        benign = (digital + stations) * (clean + (0 if spec.cross_fits else held_out)) + stations * clean
        limit = min(method.most_queries, spec.max_queries or math.inf) if method else spec.max_queries or 1
        most += int(limit) * scorings
        mean = spec.mean_queries or (method.usual_queries if method else limit)
        usual += int(limit * (scorings - benign) + min(mean, limit) * benign)
    return most, usual


def _checking_queries(plan: Plan, target: Target) -> int:
    """An allowance for trying the model, and for checking that it stays the same during the run."""
    stations = len(plan.by_seed) + len(plan.session.recorders) * len(plan.session.conditions)
    labels = len({clip.file.label for clip in target.clips})
    at_each_station = 2 * len(witnesses(target)) + QUERIES_TO_SAVE * len(plan.session.detectors)
    return QUERIES_TO_TRY + QUERIES_TO_ADMIT_A_LABEL * labels + stations * at_each_station


def _concerns(plan: Plan, target: Target) -> Iterator[str]:
    session, model = plan.session, target.spec.model
    most, _ = count_queries(plan, target)
    if not target.spec.attacks:
        yield wording.NO_ATTACKS
    if model.max_queries and model.max_queries < most:
        yield f"`max_queries` is {model.max_queries:,}, so the run may stop with exit 3 and need resuming."
    if model.max_rate:
        minutes = most / model.max_rate / 60
        yield f"At `max_rate`, the queries take up to {minutes:.0f} minutes."
    if model.wake and not target.background:
        yield "There is no `background`, so false accepts are not measured."
    if model.log and model.log.path.is_file():
        try:
            model.log.read()
        except InputError as error:
            yield str(error)
    if not session.expect:
        return
    if model.wake:
        yield from forecast_wakes(
            session.expect, len(clean_wake_words(target)), background_hours(target), target.name
        )
    eligible = Counter(
        clip.attack
        for clip in target.tested
        if not (clip.attack and model.label_matches(clip.file.label, target.spec.attacks[clip.attack].label))
    )
    triggered = {attack: eligible[attack] for attack in target.spec.attacks}
    if not target.reference:
        yield from forecast(session.expect, eligible[None], triggered, None, target=target.name)
        return
    for name, detector in session.detectors.items():
        yield from forecast(
            session.expect,
            eligible[None],
            triggered,
            detector.false_alarm_rate,
            n_held_out=len(target.reference if detector.cross_fits else target.held_out),
            n_rows=len(plan.by_seed) + len(session.recorders) * len(session.conditions),
            target=target.name,
            detector=name,
        )
