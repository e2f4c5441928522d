"""What `results.json` says about the recordings: their health, and what is left to do. Nothing is written."""

from collections import Counter
from collections.abc import Iterator

from harness.io.yaml import describe
from harness.results import Health, RecorderRecord
from harness.rig.recorders import Recorder, Shortage
from harness.run.air import is_playback_itself
from harness.run.recordings import RecordingStore
from harness.run.selection import Selection
from harness.run.takes import holding


def recorder_record(store: RecordingStore, recorder: Recorder, gain_db: float) -> RecorderRecord:
    spec, twin_of = store.session.recorders[recorder.name], recorder.twin_of
    return RecorderRecord(
        kind=spec.kind,
        settings=describe(spec.model_dump(exclude_defaults=True)),
        gain_db=gain_db,
        twin_of=twin_of if twin_of != recorder.name and twin_of in store.session.recorders else None,
    )


def health(store: RecordingStore) -> Iterator[Health]:
    conditions = {take.name: name for name in store.session.conditions for take in store.takes.of(name)}
    for recorder in store.session.recorders:
        for recording in store.aligned(recorder):
            path = recording.path.relative_to(store.folder.path).as_posix()
            if not recording.alignment.takes:
                yield Health(recorder=recorder, recording=path)
            counts = Counter((placed.take, placed.status) for placed in recording.alignment.placements)
            for found in recording.alignment.takes:
                yield Health(
                    recorder=recorder,
                    recording=path,
                    condition=conditions.get(found.take),
                    ok=counts[found.take, "ok"],
                    damaged=counts[found.take, "damaged"],
                    no_air=store.session.recorder(recorder).in_room and is_playback_itself(found),
                    **found.model_dump(include=set(Health.model_fields)),
                )


def unused_recordings(store: RecordingStore, entries: list[Health]) -> list[str]:
    return [
        f"{entry.recording} holds {entry.take}, whose condition the session no longer has."
        if entry.take
        else f"{entry.recording} is unmatched: it holds no take of this run, and nothing was cut from it."
        for entry in entries
        if entry.condition is None and store.session.recorder(entry.recorder).in_room
    ]


def copied_recordings(store: RecordingStore) -> Iterator[str]:
    """A note for each file that another recorder has too."""
    owners: dict[tuple[str, int | None], str] = {}
    for name, channel in ((each.name, each.channel) for each in store.session.rig if each.by_hand):
        for path in (recording.path for recording in store.aligned(name)):
            owner = owners.setdefault((store.digest(path), channel), name)
            if owner != name:
                yield f"{name}: {path.name} is also a recording of {owner}, so their rows are the same."


def unfinished(store: RecordingStore, recorder: Recorder, condition: str, selection: Selection) -> str | None:
    """Why a recorder's rows under one condition are incomplete, and the cure. None if they are complete."""
    if not selection.lost:
        return None
    shortfall = selection.shortfall(store.plan)
    if shortfall and selection.change:
        return selection.describe_change(recorder.name, condition)
    recordings, takes = store.aligned(recorder.name, condition), store.takes.playable(condition)
    recorded = {found.take for recording in recordings for found in recording.alignment.takes}
    _, unrecorded = holding((take for take in takes if take.name in recorded), selection.lost)
    needed, _ = holding(takes, unrecorded or selection.lost)
    playbacks = ", ".join(take.playback.relative_to(store.folder.path).as_posix() for take in needed)
    shortage = Shortage(
        shortfall=shortfall,
        heard_any=selection.first_take is not None,
        unrecorded=bool(unrecorded),
        playbacks=f"{playbacks} from {store.folder.path}",
        has_loudspeaker=store.session.loudspeaker is not None,
    )
    advice = recorder.advice(shortage)
    return advice and f"{recorder.name}, condition `{condition}`: {advice}"
