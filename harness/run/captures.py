"""Cutting the selected captures out of the recordings."""

import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness.align.result import Alignment, Placement
from harness.io.audio import Audio, to_gain, write_wav
from harness.io.storage import key_of
from harness.run.alignments import Recording
from harness.run.recordings import RecordingStore
from harness.run.selection import Selection
from harness.takes import Take
from harness.takes.speech import Speech


@dataclass(frozen=True)
class CutJob:
    recording: Path
    alignment: Alignment
    """It holds only the placements to cut."""
    takes: list[Take]
    gain_db: float
    outs: dict[str, Path]
    """The folder for each take's captures."""

    def run(self) -> None:
        from harness.align import cut

        for placement, audio in cut(self.recording, self.alignment, self.takes):
            capture = Audio(audio.samples * to_gain(self.gain_db), audio.sample_rate)
            write_wav(self.outs[placement.take] / f"{placement.clip_id}.wav", capture)


class CaptureFiles:
    """Where one recorder's captures are stored. A capture's path changes whenever its audio would."""

    def __init__(self, store: RecordingStore, recorder: str, selections: dict[str, Selection]) -> None:
        self.store, self.root = store, store.folder.captures / recorder
        self.gains_db = _gains_db(store, recorder, selections)
        self.paths: dict[str, dict[str, str]] = {condition: {} for condition in selections}
        """Relative to the run folder, by condition and clip id."""
        self._folders: dict[Recording, dict[str, Path]] = defaultdict(dict)
        self._uncut: dict[Recording, list[Placement]] = defaultdict(list)
        for condition, selection in selections.items():
            for clip_id, occurrence in selection.ok.items():
                folder = self._folder(occurrence.recording, occurrence.placement)
                self.paths[condition][clip_id] = f"captures/{recorder}/{folder.name}/{clip_id}.wav"
                if not (folder / f"{clip_id}.wav").exists():
                    self._uncut[occurrence.recording].append(occurrence.placement)

    def jobs(self) -> list[CutJob]:
        """One for each recording with captures that have not been cut yet."""
        return [
            CutJob(
                recording.path,
                recording.alignment.model_copy(update={"placements": placements}),
                [self.store.takes.by_name[name] for name in self._folders[recording]],
                self.gains_db[placements[0].clip_id],
                self._folders[recording],
            )
            for recording, placements in self._uncut.items()
        ]

    def prune(self) -> None:
        """Delete captures that are no longer selected. They can be cut again from the recordings."""
        current = {folder for folders in self._folders.values() for folder in folders.values()}
        for folder in self.root.glob(f"*-{'[0-9a-f]' * 8}"):
            if folder.name.rpartition("-")[0] in self.store.takes.by_name and folder not in current:
                shutil.rmtree(folder)

    def _folder(self, recording: Recording, placement: Placement) -> Path:
        take, known = self.store.takes.by_name[placement.take], self._folders[recording]
        if take.name not in known:
            key = key_of(recording.key, take.code, self.gains_db[placement.clip_id])[:8]
            known[take.name] = self.root / f"{take.name}-{key}"
        return known[take.name]


def _gains_db(store: RecordingStore, name: str, selections: dict[str, Selection]) -> dict[str, float]:
    """For each clip, the gain that restores the source level in the first condition that was recorded.

    A quieter condition therefore stays quieter. A recorder in the room has one gain. A simulated one is set
    up anew for each target's speech, and has a gain for each.
    """
    recorder, speeches = store.session.recorder(name), store.takes.speech
    levels_db: dict[Speech, float] = {}
    for selection in selections.values() if recorder.spec.gain == "auto" else ():
        if not recorder.in_room:
            for clip_id, occurrence in selection.ok.items():
                levels_db.setdefault(speeches[clip_id], occurrence.recording.alignment.takes[0].level_db)
        elif selection.first_take and not levels_db:
            levels_db = dict.fromkeys(speeches.values(), selection.first_take.level_db)
    gains_db = {speech: round(-db - store.session.playback.gain_db, 2) for speech, db in levels_db.items()}
    return {clip_id: gains_db.get(speech, 0.0) for clip_id, speech in speeches.items()}
