"""What `results.json` says beside its rows: provenance, capture health, and what is left to do."""

from collections import Counter
from collections.abc import Iterator

from harness.config.session import Session
from harness.io.yaml import describe
from harness.results import Health, RecorderRecord
from harness.rig.kinds import DIGITAL, RecorderKind
from harness.run.archive import Archive, clips_in
from harness.run.captures import Station, Stations
from harness.run.ledger import describe_change


def recorders(archive: Archive, stations: Stations) -> dict[str, RecorderRecord]:
    session = archive.session
    recorders = {DIGITAL: RecorderRecord(kind="digital")}
    for name, spec in session.recorders.items():
        twin_of = spec.simulate.twin_of if spec.simulate else None
        recorders[name] = RecorderRecord(
            kind=spec.kind,
            settings=describe(spec.model_dump(exclude_defaults=True)),
            gain_db=stations[name, next(iter(session.conditions))].gain_db,
            twin_of=twin_of if twin_of != name and twin_of in session.recorders else None,
        )
    return recorders


def health(archive: Archive) -> list[Health]:
    conditions = {take.name: name for name in archive.session.conditions for take in archive.takes_of(name)}
    entries = []
    for recorder in archive.session.recorders:
        for recording in archive.recordings(recorder):
            path = recording.path.relative_to(archive.folder.path).as_posix()
            if not (recording.alignment and recording.alignment.hearings):
                entries.append(Health(recorder=recorder, recording=path))
                continue
            counts = Counter(
                (placement.take, placement.status) for placement in recording.alignment.placements
            )
            entries += [
                Health(
                    recorder=recorder,
                    recording=path,
                    condition=conditions.get(hearing.take),
                    ok=counts[hearing.take, "ok"],
                    damaged=counts[hearing.take, "damaged"],
                    **hearing.model_dump(include=set(Health.model_fields)),
                )
                for hearing in recording.alignment.hearings
            ]
    return entries


def unused_recordings(session: Session, entries: list[Health]) -> list[str]:
    return [
        f"{entry.recording} holds {entry.take}, whose condition the session no longer has."
        if entry.take
        else f"{entry.recording} is unmatched: it holds no take of this run, and nothing was cut from it."
        for entry in entries
        if entry.condition is None and not session.recorders[entry.recorder].simulate
    ]


def copied_recordings(archive: Archive) -> Iterator[str]:
    """Files that give a row figures which are not its recorder's."""
    playbacks = {take.playback.stat().st_size: take for take in archive.takes.values()}
    owners: dict[tuple[str, int | None], str] = {}
    for recorder in archive.session.named("files"):
        for path in (recording.path for recording in archive.recordings(recorder)):
            digest, take = archive.digest(path), playbacks.get(path.stat().st_size)
            owner = owners.setdefault((digest, archive.session.recorders[recorder].channel), recorder)
            if take and archive.digest(take.playback) == digest:
                yield f"{recorder}: {path.name} is a copy of {take.name}'s playback, and went through no air."
            elif owner != recorder:
                yield f"{recorder}: {path.name} is also a recording of {owner}, so their rows are the same."


def unfinished(archive: Archive, stations: Stations) -> list[str]:
    """Why the run is incomplete, each reason with its cure."""
    reasons = []
    for station in stations.values():
        if station.recorder == DIGITAL:
            continue
        shortfalls = (station.ledger.shortfall(target, archive.session) for target in archive.plan.targets)
        shortfall = next(filter(None, shortfalls), None)
        where = f"{station.recorder}, condition `{station.condition}`"
        kind = archive.session.recorders[station.recorder].kind
        if shortfall and station.ledger.change:
            reasons.append(describe_change(station.recorder, station.condition, station.ledger))
        elif kind == "files":
            if request := _request_files(archive, station, shortfall):
                reasons.append(f"{where}: {request}")
        elif shortfall:
            reasons.append(f"{where}: {shortfall}. {_cure(kind, station)}")
    return reasons


def _cure(kind: RecorderKind, station: Station) -> str:
    if kind != "simulate":
        return "Run again to retake them."
    if station.ledger.hearing is None:
        return "No marker can be heard in this channel. Raise its `snr_db`, or remove the condition."
    return "Raise `playback.max_retakes` or `max_lost`."


def _request_files(archive: Archive, station: Station, shortfall: str | None) -> str | None:
    """A file recorder owes every take that it lacks clips of and never heard, however few those clips are."""
    heard = {
        hearing.take
        for recording in archive.recordings(station.recorder)
        if recording.alignment
        for hearing in recording.alignment.hearings
    }
    takes = archive.takes_of(station.condition)
    lost = station.ledger.lost
    unheard = lost.difference(*(clips_in(take) for take in takes if take.name in heard))
    if not (unheard or shortfall):
        return None
    needed = archive.cover(station.condition, unheard or lost, takes, physical=True)
    playbacks = ", ".join(take.playback.relative_to(archive.folder.path).as_posix() for take in needed)
    request = (
        f"needs a recording of {playbacks} from {archive.folder.path}. "
        f"Put the recording in {archive.session.recorders[station.recorder].files} and run again"
    )
    if unheard:
        return f"{request}." + (
            " If there is none, `run --retake` plays it again." if archive.session.loudspeaker else ""
        )
    command = "run" if archive.session.loudspeaker else "render"
    return f"{shortfall}. It {request}, or let `{command} --retake` make a take of just the lost clips."
