"""A run's takes and recordings, and what the aligner heard in each. Nothing here is ever rewritten."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from harness.align.result import Alignment
from harness.config.session import Session
from harness.errors import InputError
from harness.io.audio import Audio, decode, read_wav, write_wav
from harness.io.clips import visible_files
from harness.io.storage import (
    code_key,
    file_digest,
    key_of,
    name_of,
    read_derived,
    replacing,
    slug,
    write_text,
)
from harness.io.terminal import track
from harness.io.yaml import content_key
from harness.plan import Plan
from harness.results import source_path
from harness.run.folder import RunFolder
from harness.run.speech import Speech, speech_by_clip
from harness.run.workers import Workers
from harness.takes import MAX_MARKER_DB, Source, Take, load_takes, write_takes

SIMULATED = re.compile(r".+\.simulated-[0-9a-f]{16}\.wav")


class Heard(BaseModel):
    """What the aligner made of one recording. With no alignment, the file is not audio."""

    alignment: Alignment | None
    codes: dict[str, str]
    """The takes that it was given, by name."""


@dataclass(frozen=True, eq=False)
class Recording:
    path: Path
    key: str
    alignment: Alignment | None


@dataclass(frozen=True)
class AlignJob:
    recording: Path
    takes: list[Take]
    channel: int | None
    out: Path


def align_recording(job: AlignJob) -> None:
    from harness.align import align

    try:
        alignment = align(job.recording, job.takes, channel=job.channel)
    except InputError:
        if _is_audio(job.recording):
            raise
        alignment = None
    heard = Heard(alignment=alignment, codes={take.name: take.code for take in job.takes})
    write_text(job.out, heard.model_dump_json())


def _is_audio(path: Path) -> bool:
    try:
        return next(decode(path, salvage=True), None) is not None
    except InputError:
        return False


def _label(session: Session, condition: str) -> str:
    """What a take calls its condition. Another level, tail or noise makes it another condition."""
    noise = content_key(session.conditions[condition].noise)
    return f"{condition} #{key_of(session.gain_db(condition), session.playback.tail_s, noise)[:8]}"


class Archive:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.plan, self.session, self.folder = plan, plan.session, folder
        self.takes = {take.name: take for take in load_takes(folder.takes)}
        self.notes: list[str] = []
        self._recordings: dict[Path, Recording] = {}
        self._digests: dict[tuple[Path, int], str] = {}
        self._labels = {name: _label(self.session, name) for name in self.session.conditions}
        self.speech = speech_by_clip(plan, self._source, folder.cache)
        self._simulated: dict[str, Speech | None] = {}
        self._simulation_keys = {
            (recorder, condition): self.session.simulation(recorder, condition).key()
            for recorder in self.session.named("simulate")
            for condition in self.session.conditions
        }

    def takes_of(self, condition: str) -> list[Take]:
        return [take for take in self.takes.values() if take.condition == self._labels[condition]]

    def speech_of(self, condition: str, take: Take) -> Speech | None:
        """The speech that a take is simulated for. A take that was made for other speech has none."""
        if take.name not in self._simulated:
            found = {self.speech[clip_id] for clip_id in clips_in(take) & self.speech.keys()}
            speech = found.pop() if len(found) == 1 else None
            fits = speech and take.marker_db == self._marker_db(condition, speech)
            self._simulated[take.name] = speech if fits else None
        return self._simulated[take.name]

    def simulated_takes(self, condition: str) -> list[Take]:
        return [take for take in self.takes_of(condition) if self.speech_of(condition, take)]

    def _marker_db(self, condition: str, speech: Speech) -> float:
        return min(speech.marker_db + self.session.gain_db(condition), MAX_MARKER_DB)

    def cover(
        self, condition: str, wanted: set[str], usable: Iterable[Take], *, physical: bool
    ) -> list[Take]:
        """Takes that hold the `wanted` clips: `usable` ones first, then new ones for the rest."""
        chosen, left = [], set(wanted)
        for take in usable:
            if not left.isdisjoint(clips_in(take)):
                chosen.append(take)
                left -= clips_in(take)
        if not left:
            return chosen
        if physical:
            # A room's markers keep one level. Under gain control, another would pass for a moved microphone.
            longest = max(self.takes_of(condition), key=lambda take: take.duration_s, default=None)
            first = next(iter(self.speech.values()))
            marker_db = longest.marker_db if longest else self._marker_db(condition, first)
            return chosen + self._write(condition, left, marker_db, self.folder.state.salt)
        for speech in dict.fromkeys(self.speech.values()):
            if clips := {clip_id for clip_id in left if self.speech[clip_id] is speech}:
                chosen += self._write(condition, clips, self._marker_db(condition, speech), "")
        return chosen

    def _write(self, condition: str, clips: set[str], marker_db: float, salt: str) -> list[Take]:
        sources = [
            Source(
                clip_id,
                name_of(clip.file.path),
                clip.sound.duration_s,
                partial(self._source, clip_id),
                clip.origin,
            )
            for clip_id, clip in self.plan.playlist.items()
            if clip_id in clips
        ]
        written = write_takes(
            self.folder.takes,
            sources,
            condition=self._labels[condition],
            sample_rate=self.plan.sample_rate,
            gain_db=self.session.gain_db(condition),
            tail_s=self.session.playback.tail_s,
            salt=salt,
            marker_db=marker_db,
        )
        self.takes |= {take.name: take for take in written}
        return written

    def store_sources(self) -> None:
        """Keep every source clip. They are the digital recorder's captures."""
        paths = {clip_id: source_path(self.folder.path, clip_id) for clip_id in self.plan.playlist}
        new = [clip_id for clip_id, path in paths.items() if not path.exists()]
        for clip_id in track(new, "Storing the clips"):
            write_wav(paths[clip_id], self.plan.playlist[clip_id].load())

    def _source(self, clip_id: str) -> Audio:
        stored = source_path(self.folder.path, clip_id)
        return read_wav(stored) if stored.exists() else self.plan.playlist[clip_id].load()

    def simulated_path(self, recorder: str, condition: str, take: Take) -> Path:
        speech = self.speech_of(condition, take)
        assert speech
        settings = self._simulation_keys[recorder, condition]
        key = key_of(settings, self.session.seed, speech.key, take.code, sorted(clips_in(take)))
        return self.folder.recordings / recorder / f"{take.name}.simulated-{key}.wav"

    def next_number(self, recorder: str) -> int:
        """Recordings are numbered as they arrive, so that the first sound capture stays the first."""
        numbers = (re.match(r"\d{4}(?=-)", path.name) for path in self._files(recorder))
        return max((int(number[0]) for number in numbers if number), default=0) + 1

    def digest(self, recording: Path) -> str:
        """What a recording holds. A file that replaces a withdrawn one may have its name and size."""
        if SIMULATED.fullmatch(recording.name):
            return recording.name
        state = recording, recording.stat().st_size
        if state not in self._digests:
            self._digests[state] = file_digest(recording)
        return self._digests[state]

    def import_files(self) -> None:
        """Copy in the file recorders' new recordings. What is not audio stays where it is."""
        for recorder in self.session.named("files"):
            source = self.session.recorders[recorder].files
            if source is None or not source.exists():
                continue
            held = {self.digest(path) for path in self._files(recorder)}
            for path in visible_files(source) if source.is_dir() else [source]:
                if path.is_relative_to(self.folder.path) and self.folder.path.is_relative_to(source):
                    continue  # The user's folder holds the run's own, whose playback is no recording.
                if (digest := file_digest(path)) in held:
                    continue
                if not _is_audio(path):
                    self.notes.append(
                        f"{recorder}: {name_of(path)} is unmatched: it cannot be read as audio."
                    )
                    continue
                name = f"{self.next_number(recorder):04}-{slug(path.stem)}.{slug(path.suffix)}"
                with replacing(self.folder.recordings / recorder / name, durable=True) as copy:
                    shutil.copyfile(path, copy)
                held.add(digest)

    def align(self, workers: Workers) -> None:
        """Align every recording that is new, or that was matched against other takes than the run's."""
        jobs = [job for recorder in self.session.recorders for job in self._align_jobs(recorder)]
        workers.map(align_recording, [job for job in jobs if not self._load(job)], "Aligning")
        for job in jobs:
            self._load(job)

    def recordings(self, recorder: str, condition: str | None = None) -> list[Recording]:
        """A recorder's aligned recordings, oldest first. Only a simulated one's can be told by condition."""
        return [
            self._recordings[path] for path in self._paths(recorder, condition) if path in self._recordings
        ]

    def _files(self, recorder: str) -> list[Path]:
        folder = self.folder.recordings / recorder
        files = visible_files(folder) if folder.is_dir() else []
        return [path for path in files if not SIMULATED.fullmatch(path.name)]

    def _paths(self, recorder: str, condition: str | None) -> list[Path]:
        if not self.session.recorders[recorder].simulate:
            return self._files(recorder)
        conditions = self.session.conditions if condition is None else [condition]
        paths = (
            self.simulated_path(recorder, name, take)
            for name in conditions
            for take in self.simulated_takes(name)
        )
        return [path for path in paths if path.exists()]

    def _align_jobs(self, recorder: str) -> Iterable[AlignJob]:
        spec = self.session.recorders[recorder]
        channel = spec.channel if spec.files else None
        for condition in self.session.conditions if spec.simulate else [None]:
            takes = list(self.takes.values()) if condition is None else self.takes_of(condition)
            for path in self._paths(recorder, condition):
                key = key_of(recorder, self.digest(path), channel, code_key("harness.align"))
                yield AlignJob(path, takes, channel, self.folder.cache / "alignments" / f"{key}.json")

    def _load(self, job: AlignJob) -> bool:
        known = self._recordings.get(job.recording)
        if known and known.key == job.out.stem:
            return True
        if not job.out.exists():
            return False
        heard = read_derived(job.out, Heard.model_validate_json)
        codes = {take.name: take.code for take in job.takes}
        matched = heard.alignment and heard.alignment.hearings
        if not (heard.codes.items() <= codes.items() if matched else heard.codes == codes):
            return False
        self._recordings[job.recording] = Recording(job.recording, job.out.stem, heard.alignment)
        return True


def clips_in(take: Take) -> set[str]:
    return {slot.clip_id for slot in take.slots}
