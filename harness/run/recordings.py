"""A run's recordings: taking in new ones, and listing them with their alignments. None is ever rewritten."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.io.audio import unreadable
from harness.io.storage import code_key, file_digest, key_of, name_of, replacing, slug
from harness.rig.recorders import SIMULATED_NAME, Recorder
from harness.run.alignments import AlignJob, Recording
from harness.run.takes import TakeStore
from harness.run.workers import Workers
from harness.takes import Take


class RecordingStore:
    def __init__(self, takes: TakeStore) -> None:
        self.takes, self.plan, self.session, self.folder = takes, takes.plan, takes.session, takes.folder
        self._aligned: dict[Path, Recording] = {}
        self._digests: dict[tuple[Path, int], str] = {}

    def import_delivered(self) -> list[str]:
        """Copy in the new files that people have brought. Returns a note for each that is not audio."""
        notes = []
        for recorder in self.session.rig:
            held = {self.digest(path) for path in self._files(recorder)} if recorder.by_hand else set()
            for path in recorder.delivered(self.folder.path):
                if (digest := file_digest(path)) in held:
                    continue
                if fault := unreadable(path):
                    notes.append(f"{recorder.name}: {name_of(path)} is unmatched: it {fault}.")
                    continue
                name = f"{self.next_number(recorder):04}-{slug(path.stem)}.{slug(path.suffix)}"
                with replacing(self.folder.recordings / recorder.name / name, durable=True) as copy:
                    shutil.copyfile(path, copy)
                held.add(digest)
        return notes

    def align(self, workers: Workers, condition: str | None = None) -> None:
        """Align every recording that has no valid alignment yet, or those that may hold one condition."""
        jobs = [
            self.align_job(name, path, takes)
            for name in self.session.recorders
            for path, takes in self.listed(name, condition).items()
        ]
        due = [job for job in jobs if not self._load(job)]
        workers.map(AlignJob.run, due, "Aligning")
        for job in due:
            self._load(job)

    def align_job(self, name: str, recording: Path, takes: Sequence[Take]) -> AlignJob:
        code = [code_key(f"harness.{package}") for package in ("align", "takes", "acoustics")]
        channel = self.session.recorder(name).channel
        key = key_of(name, self.digest(recording), channel, code)
        return AlignJob(recording, takes, channel, self.folder.cache / "alignments" / f"{key}.json")

    def aligned(self, name: str, condition: str | None = None) -> list[Recording]:
        """A recorder's recordings, oldest first: all of them, or those that may hold one condition."""
        return [self._aligned[path] for path in self.listed(name, condition) if path in self._aligned]

    def next_number(self, recorder: Recorder) -> int:
        """The number of a recorder's next file. Sorted by it, a clip's first good capture stays first."""
        numbers = (re.match(r"\d{4}(?=-)", path.name) for path in self._files(recorder))
        return max((int(number[0]) for number in numbers if number), default=0) + 1

    def digest(self, recording: Path) -> str:
        """A hash of a recording's content. Its name would not do, as a deleted file's name can be reused."""
        if SIMULATED_NAME.fullmatch(recording.name):
            return recording.name
        state = recording, recording.stat().st_size
        if state not in self._digests:
            self._digests[state] = file_digest(recording)
        return self._digests[state]

    def _files(self, recorder: Recorder) -> list[Path]:
        return list(recorder.recordings(self.folder.recordings, takes=(), scenes=()))

    def listed(self, name: str, condition: str | None = None) -> dict[Path, Sequence[Take]]:
        """Like `aligned`, but with those not yet aligned too, and with the takes that each may hold."""
        playable = self.takes.playable()
        listed: dict[Path, Sequence[Take]] = {}
        for each in self.session.conditions if condition is None else [condition]:
            recorder = self.session.recorder(name, each)
            listed |= recorder.recordings(self.folder.recordings, playable, self.takes.scenes(each))
        return listed

    def _load(self, job: AlignJob) -> bool:
        known = self._aligned.get(job.recording)
        if recording := known if known and known.key == job.out.stem else job.result():
            self._aligned[job.recording] = recording
        return recording is not None
