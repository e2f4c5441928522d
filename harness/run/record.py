"""The first half of a run: from a plan to captures, through takes, recordings and the aligner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.config.session import Session
from harness.evaluate.captures import Capture, Captures, Heard
from harness.plan import Plan, Target
from harness.results import Health, RecorderRecord, source_path
from harness.rig.kinds import DIGITAL
from harness.run import outcome
from harness.run.captures import CaptureFiles, CutJob
from harness.run.folder import RunFolder
from harness.run.recordings import RecordingStore
from harness.run.room import RoomPlayer
from harness.run.selection import Selection, select
from harness.run.simulate import simulate_all
from harness.run.takes import TakeStore
from harness.run.workers import Workers
from harness.takes import Take


@dataclass(frozen=True)
class Recorded:
    """The captures, and what `results.json` says of how they were made."""

    by_target: dict[str, Captures]
    recorders: dict[str, RecorderRecord]
    takes: dict[str, str]
    health: list[Health]
    notes: list[str]
    incomplete: list[str]


Ready = Callable[[Session, Target, Captures], None]


def record(
    plan: Plan,
    folder: RunFolder,
    workers: Workers,
    *,
    unattended: bool,
    retake: bool,
    ready: Ready | None = None,
) -> Recorded:
    """Play or simulate whatever the recorders lack, and cut the captures out of the recordings.

    `unattended` never waits for a person. `retake` also plays what the file recorders lack.
    While the simulator is at work, `ready` is given each target's captures so far.
    """
    session, takes = plan.session, TakeStore(plan, folder)
    takes.store_sources()
    room = RecordingStore(takes.in_room())
    notes = room.import_delivered()
    room.align(workers)
    if session.loudspeaker:
        RoomPlayer(room, workers, unattended=unattended, retake=retake).record()
    elif session.in_room:
        room.takes.all_for_room()
    simulations = [RecordingStore(part) for part in takes.simulations()]
    simulate_all(simulations, workers, ready and partial(_hand_over, plan, ready))
    plan.held.clear()
    return _cut(RecordingStore(takes), [room, *simulations], workers, notes)


def render(plan: Plan, folder: RunFolder, *, retake: bool) -> list[Take]:
    """Write the takes, and return those to play. With `retake`, they hold just what file recorders lack."""
    store = RecordingStore(TakeStore(plan, folder).in_room())
    if not retake:
        return store.takes.all_for_room()
    store.import_delivered()
    store.align(Workers())
    takes = []
    for condition in plan.session.conditions:
        lost = (select(store, each.name, condition).lost for each in plan.session.rig if each.by_hand)
        takes += store.takes.for_room(condition, set().union(*lost))
    return takes


def _cut(whole: RecordingStore, stores: list[RecordingStore], workers: Workers, notes: list[str]) -> Recorded:
    """Cut the captures out of the recordings of `stores`, which are the parts of the `whole` run."""
    session, captures = whole.session, _digital(whole.plan)
    files: dict[str, list[CaptureFiles]] = {name: [] for name in session.recorders}
    health: list[Health] = []
    incomplete = []
    for store in stores:
        for recorder in store.session.rig:
            name = recorder.name
            selections = {condition: select(store, name, condition) for condition in store.session.conditions}
            files[name].append(own := CaptureFiles(store, name, _to_cut(store.plan, selections)))
            for condition, selection in selections.items():
                heard = _heard(store, own, condition, selection)
                for target in store.plan.targets:
                    captures[target.name][name, condition] = heard
                if reason := outcome.unfinished(store, recorder, condition, selection):
                    incomplete.append(reason)
        health += outcome.health(store)
    records = {DIGITAL: RecorderRecord(kind="digital")}
    for name, (first, *others) in files.items():
        first.prune(others)
        records[name] = outcome.recorder_record(whole, session.recorder(name), first.gain_db)
    jobs = [job for parts in files.values() for part in parts for job in part.jobs()]
    workers.map(CutJob.run, jobs, "Cutting")
    health.sort(key=lambda entry: list(records).index(entry.recorder))
    notes = [*notes, *outcome.unused_recordings(whole, health), *outcome.copied_recordings(stores[0])]
    codes = {name: take.code for name, take in whole.takes.by_name.items()}
    return Recorded(captures, records, codes, health, notes, list(dict.fromkeys(incomplete)))


def _hand_over(plan: Plan, ready: Ready, store: RecordingStore, conditions: list[str]) -> Iterator[None]:
    """Cut the captures of the last of `conditions`, and give them to `ready` with the digital ones."""
    captures: Captures = {}
    for name in store.session.recorders if conditions else ():
        # The first condition sets the gain.
        selections = {each: select(store, name, each) for each in (conditions[0], conditions[-1])}
        if not any(selection.lost for selection in selections.values()):
            files = CaptureFiles(store, name, _to_cut(store.plan, selections))
            for job in files.jobs():
                job.run()
            captures |= {(name, each): _heard(store, files, each, own) for each, own in selections.items()}
    part = next(part for part in plan.by_seed if part.session.seed == store.session.seed)
    digital = _digital(part)
    for target in store.plan.targets:
        ready(part.session, target, digital[target.name] | captures)
        yield


def _heard(
    store: RecordingStore, files: CaptureFiles, condition: str, selection: Selection
) -> dict[str, Capture]:
    paths, run = files.paths[condition], store.folder.path
    return {
        clip_id: _capture(selection, clip_id, paths.get(clip_id), files.gain_db, run)
        for clip_id in store.plan.playlist
    }


def _digital(plan: Plan) -> dict[str, Captures]:
    """Each target's captures with no air, which are the stored sources."""
    captures: dict[str, Captures] = {target.name: {} for target in plan.targets}
    for part in plan.by_seed:
        sources = {
            clip_id: Capture(capture=source_path(Path(), clip_id).as_posix()) for clip_id in part.playlist
        }
        for own in captures.values():
            own |= {(DIGITAL, condition): sources for condition in part.session.conditions}
    return captures


def _to_cut(plan: Plan, selections: dict[str, Selection]) -> dict[str, Selection]:
    """A background is heard in the recordings alone, since cutting it would store hours of audio again."""
    pieces = {piece.clip_id for target in plan.targets for piece in target.pieces}
    return {
        condition: replace(
            each, ok={clip_id: found for clip_id, found in each.ok.items() if clip_id not in pieces}
        )
        for condition, each in selections.items()
    }


def _capture(selection: Selection, clip_id: str, path: str | None, gain_db: float, run: Path) -> Capture:
    found = selection.ok.get(clip_id) or selection.damaged.get(clip_id)
    heard = None
    if found and clip_id in selection.ok:
        recording = found.recording
        heard = Heard(recording.path, recording.key, recording.alignment, found.placement.drift_ppm, gain_db)
    return Capture(
        heard=heard,
        status=selection.status(clip_id),
        capture=path,
        take=found.placement.take if found else None,
        recording=found.recording.path.as_posix().removeprefix(f"{run.as_posix()}/") if found else None,
        start_s=round(found.placement.start_s, 6) if found else None,
        reason=selection.reason(clip_id),
    )
