"""Cutting the winning captures out of the recordings."""

import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness.align.result import Alignment, Placement
from harness.io.audio import Audio, to_gain, write_wav
from harness.io.storage import key_of
from harness.results import source_path
from harness.rig.kinds import DIGITAL
from harness.run.archive import Archive, Recording
from harness.run.ledger import Ledger, read_ledger
from harness.run.workers import Workers
from harness.takes import Take


@dataclass(frozen=True)
class Station:
    """One recorder under one condition, and what it captured."""

    recorder: str
    condition: str
    ledger: Ledger
    gain_db: float
    captures: dict[str, str]
    """Paths from the run folder, by clip id. A path names its content: other audio gets another path."""


Stations = dict[tuple[str, str], Station]
"""By recorder and condition."""


@dataclass(frozen=True)
class CutJob:
    recording: Path
    alignment: Alignment
    takes: list[Take]
    gain_db: float
    outs: dict[str, Path]
    """A folder for each take."""


def cut_recording(job: CutJob) -> None:
    from harness.align import cut

    for placement, audio in cut(job.recording, job.alignment, job.takes):
        capture = Audio(audio.samples * to_gain(job.gain_db), audio.sample_rate)
        write_wav(job.outs[placement.take] / f"{placement.clip_id}.wav", capture)


def capture(archive: Archive, workers: Workers) -> Stations:
    """Every station, the digital ones first, with its captures on disk."""
    stations = _digital_stations(archive)
    jobs = []
    for recorder in archive.session.recorders:
        ledgers = {name: read_ledger(archive, recorder, name) for name in archive.session.conditions}
        gains_db = _gains_db(archive, recorder, ledgers)
        uncut: dict[Recording, list[Placement]] = defaultdict(list)
        outs: dict[Recording, dict[str, Path]] = defaultdict(dict)
        for condition, ledger in ledgers.items():
            captures = {}
            for clip_id, find in ledger.ok.items():
                take, known = archive.takes[find.placement.take], outs[find.recording]
                if take.name not in known:
                    key = key_of(find.recording.key, take.code, gains_db[clip_id])[:8]
                    known[take.name] = archive.folder.captures / recorder / f"{take.name}-{key}"
                captures[clip_id] = f"captures/{recorder}/{known[take.name].name}/{clip_id}.wav"
                if not (known[take.name] / f"{clip_id}.wav").exists():
                    uncut[find.recording].append(find.placement)
            stations[recorder, condition] = Station(
                recorder, condition, ledger, next(iter(gains_db.values())), captures
            )
        for recording, placements in uncut.items():
            assert recording.alignment
            winners = recording.alignment.model_copy(update={"placements": placements})
            takes = [archive.takes[hearing.take] for hearing in winners.hearings]
            jobs.append(
                CutJob(recording.path, winners, takes, gains_db[placements[0].clip_id], outs[recording])
            )
        _prune(archive, recorder, {out for known in outs.values() for out in known.values()})
    workers.map(cut_recording, jobs, "Cutting")
    return stations


def _digital_stations(archive: Archive) -> Stations:
    captures = {clip_id: source_path(Path(), clip_id).as_posix() for clip_id in archive.plan.playlist}
    return {
        (DIGITAL, condition): Station(DIGITAL, condition, Ledger(), 0.0, captures)
        for condition in archive.session.conditions
    }


def _gains_db(archive: Archive, recorder: str, ledgers: dict[str, Ledger]) -> dict[str, float]:
    """For each clip, the gain that restores the source level in the first condition heard.

    A quieter condition therefore stays quieter. A real recorder has one gain. A simulated one is set up anew
    for each target's speech, and has a gain for each.
    """
    spec = archive.session.recorders[recorder]
    levels_db: dict[object, float] = {}
    for ledger in ledgers.values() if spec.gain == "auto" else ():
        if ledger.hearing and not spec.simulate:
            levels_db.setdefault(None, ledger.hearing.level_db)
        for clip_id, find in ledger.ok.items() if spec.simulate else ():
            assert find.recording.alignment
            levels_db.setdefault(archive.speech[clip_id], find.recording.alignment.hearings[0].level_db)
    played_db = archive.session.playback.gain_db
    return {
        clip_id: round(-levels_db.get(speech if spec.simulate else None, -played_db) - played_db, 2)
        for clip_id, speech in archive.speech.items()
    }


def _prune(archive: Archive, recorder: str, current: set[Path]) -> None:
    """Drop captures that no row stands on. They can be cut again from the recordings."""
    for folder in (archive.folder.captures / recorder).glob(f"*-{'[0-9a-f]' * 8}"):
        if folder.name.rpartition("-")[0] in archive.takes and folder not in current:
            shutil.rmtree(folder)
