"""The first half of a run: from a plan to captures, through takes, recordings and the aligner."""

from dataclasses import dataclass
from pathlib import Path

from harness.evaluate.captures import Capture, Captures
from harness.plan import Plan
from harness.results import Health, RecorderRecord
from harness.run import outcome
from harness.run.archive import Archive
from harness.run.captures import Station, capture
from harness.run.folder import RunFolder
from harness.run.room import Room, render_takes
from harness.run.simulate import simulate_recorders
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
    """Play or simulate whatever the recorders lack, and cut the captures out of the recordings."""
    archive, session = Archive(plan, folder), plan.session
    archive.store_sources()
    archive.import_files()
    archive.align(workers)
    if session.loudspeaker:
        Room(archive, workers, unattended=unattended, retake=retake).record()
    elif session.named("files"):
        for condition in session.conditions:
            render_takes(archive, condition)
    simulate_recorders(archive, workers)
    stations = capture(archive, workers)
    health = outcome.health(archive)
    return Recorded(
        incomplete=outcome.unfinished(archive, stations),
        captures={
            place: {clip_id: _capture(station, clip_id, folder.path) for clip_id in plan.playlist}
            for place, station in stations.items()
        },
        recorders=outcome.recorders(archive, stations),
        takes={name: take.code for name, take in archive.takes.items()},
        health=health,
        notes=[
            *archive.notes,
            *outcome.unused_recordings(session, health),
            *outcome.copied_recordings(archive),
        ],
    )


def render(plan: Plan, folder: RunFolder, *, retake: bool) -> list[Take]:
    """Write the takes, and return those to play."""
    archive = Archive(plan, folder)
    if retake:
        archive.import_files()
        archive.align(Workers())
    return [take for name in plan.session.conditions for take in render_takes(archive, name, retake=retake)]


def _capture(station: Station, clip_id: str, run: Path) -> Capture:
    ledger = station.ledger
    find = ledger.ok.get(clip_id) or ledger.damaged.get(clip_id)
    return Capture(
        status=ledger.status(clip_id),
        capture=station.captures.get(clip_id),
        take=find.placement.take if find else None,
        recording=find.recording.path.as_posix().removeprefix(f"{run.as_posix()}/") if find else None,
        start_s=round(find.placement.start_s, 6) if find else None,
        reason=ledger.reason(clip_id),
    )
