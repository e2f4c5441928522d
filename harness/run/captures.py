"""Cutting the selected captures out of the recordings."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.align.result import Alignment, Placement
from harness.io.audio import Audio, to_gain, write_wav
from harness.io.storage import key_of
from harness.run.alignments import Recording
from harness.run.recordings import RecordingStore
from harness.run.selection import Selection
from harness.takes import Take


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
        self.gain_db = _gain_db(store, recorder, selections)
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
                self.gain_db,
                self._folders[recording],
            )
            for recording, placements in self._uncut.items()
        ]

    def prune(self, others: Sequence[Self]) -> None:
        """Delete captures that neither this nor the recorder's `others` select. They can be cut again."""
        parts = [self, *others]
        current = {folder for part in parts for known in part._folders.values() for folder in known.values()}
        for folder in self.root.glob(f"*-{'[0-9a-f]' * 8}"):
            if folder.name.rpartition("-")[0] in self.store.takes.by_name and folder not in current:
                shutil.rmtree(folder)

    def _folder(self, recording: Recording, placement: Placement) -> Path:
        take, known = self.store.takes.by_name[placement.take], self._folders[recording]
        if take.name not in known:
            key = key_of(recording.key, take.code, self.gain_db)[:8]
            known[take.name] = self.root / f"{take.name}-{key}"
        return known[take.name]


def _gain_db(store: RecordingStore, name: str, selections: dict[str, Selection]) -> float:
    """The gain that restores the source level in the first condition that was recorded.

    A quieter condition therefore stays quieter. A recorder in the room has one gain. A simulated one has a
    store, and so a gain, for each target's speech.
    """
    first = next((each.first_take for each in selections.values() if each.first_take), None)
    if first is None or store.session.recorder(name).spec.gain == "none":
        return 0.0
    return round(-first.level_db - store.session.playback.gain_db, 2)
