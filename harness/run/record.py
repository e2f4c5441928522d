"""The first half of a run: from a plan to captures, through takes, recordings and the aligner."""

from dataclasses import dataclass
from pathlib import Path

from harness.evaluate.captures import Capture, Captures
from harness.plan import Plan
from harness.results import Health, RecorderRecord, source_path
from harness.rig.kinds import DIGITAL
from harness.run import outcome
from harness.run.captures import CaptureFiles, CutJob
from harness.run.folder import RunFolder
from harness.run.recordings import RecordingStore
from harness.run.room import RoomPlayer
from harness.run.selection import Selection, select
from harness.run.simulate import SimulatedPlayer
from harness.run.takes import TakeStore
from harness.run.workers import Workers
from harness.takes import Take


@dataclass(frozen=True)
class Recorded:
    """The captures, and what `results.json` says of how they were made."""

    captures: Captures
    recorders: dict[str, RecorderRecord]
    takes: dict[str, str]
    health: list[Health]
    notes: list[str]
    incomplete: list[str]


def record(plan: Plan, folder: RunFolder, workers: Workers, *, unattended: bool, retake: bool) -> Recorded:
    """Play or simulate whatever the recorders lack, and cut the captures out of the recordings.

    `unattended` never waits for a person. `retake` also plays what the file recorders lack.
    """
    session, store = plan.session, RecordingStore(TakeStore(plan, folder))
    store.takes.store_sources()
    notes = store.import_delivered()
    store.align(workers)
    if session.loudspeaker:
        RoomPlayer(store, workers, unattended=unattended, retake=retake).record()
    elif session.in_room:
        store.takes.all_for_room()
    simulated = [recorder for recorder in session.rig if not recorder.in_room]
    SimulatedPlayer(store, workers, simulated).play_until_captured(session.conditions)
    return _cut(store, workers, notes)


def render(plan: Plan, folder: RunFolder, *, retake: bool) -> list[Take]:
    """Write the takes, and return those to play. With `retake`, they hold just what file recorders lack."""
    store = RecordingStore(TakeStore(plan, folder))
    if not retake:
        return store.takes.all_for_room()
    store.import_delivered()
    store.align(Workers())
    takes = []
    for condition in plan.session.conditions:
        lost = (select(store, each.name, condition).lost for each in plan.session.rig if each.by_hand)
        takes += store.takes.for_room(condition, set().union(*lost))
    return takes


def _cut(store: RecordingStore, workers: Workers, notes: list[str]) -> Recorded:
    session, clips = store.session, store.plan.playlist
    sources = {clip_id: Capture(capture=source_path(Path(), clip_id).as_posix()) for clip_id in clips}
    captures: Captures = {(DIGITAL, condition): sources for condition in session.conditions}
    records = {DIGITAL: RecorderRecord(kind="digital")}
    jobs, incomplete = [], []
    for recorder in session.rig:
        selections = {condition: select(store, recorder.name, condition) for condition in session.conditions}
        files = CaptureFiles(store, recorder.name, selections)
        files.prune()
        jobs += files.jobs()
        records[recorder.name] = outcome.recorder_record(store, recorder, next(iter(files.gains_db.values())))
        for condition, selection in selections.items():
            paths = files.paths[condition]
            captures[recorder.name, condition] = {
                clip_id: _capture(selection, clip_id, paths.get(clip_id), store.folder.path)
                for clip_id in clips
            }
            if reason := outcome.unfinished(store, recorder, condition, selection):
                incomplete.append(reason)
    workers.map(CutJob.run, jobs, "Cutting")
    health = list(outcome.health(store))
    notes = [*notes, *outcome.unused_recordings(store, health), *outcome.copied_recordings(store)]
    codes = {name: take.code for name, take in store.takes.by_name.items()}
    return Recorded(captures, records, codes, health, notes, incomplete)


def _capture(selection: Selection, clip_id: str, path: str | None, run: Path) -> Capture:
    found = selection.ok.get(clip_id) or selection.damaged.get(clip_id)
    return Capture(
        status=selection.status(clip_id),
        capture=path,
        take=found.placement.take if found else None,
        recording=found.recording.path.as_posix().removeprefix(f"{run.as_posix()}/") if found else None,
        start_s=round(found.placement.start_s, 6) if found else None,
        reason=selection.reason(clip_id),
    )
