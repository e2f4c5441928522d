"""A run's source clips and takes: which takes exist, and writing new ones. A take is never rewritten."""

from collections.abc import Callable, Iterable, Iterator, Set
from functools import partial
from pathlib import Path

from harness.config.session import Session
from harness.io.audio import Audio, read_wav, write_wav
from harness.io.storage import key_of, name_of
from harness.io.terminal import track
from harness.io.yaml import content_key
from harness.plan import Plan
from harness.results import source_path
from harness.rig.recorders import Scene
from harness.run.folder import RunFolder
from harness.takes import Source, Take, load_takes, write_takes
from harness.takes.playback import MAX_MARKER_DB
from harness.takes.speech import Speech


def speech_by_clip(plan: Plan, load: Callable[[str], Audio], cache: Path) -> dict[str, Speech]:
    """For each clip id, the speech of the first target that has the clip, in the order of the targets.

    A target's speech is its reference clips, or its clean clips if it has no reference. Adding an attack, a
    target or clips to test therefore changes no level.
    """
    distinct: dict[str, Speech] = {}
    found: dict[str, Speech] = {}
    for target in plan.targets:
        benign = target.reference or [clip for clip in target.tested if clip.role == "clean"]
        speech = Speech([clip.clip_id for clip in sorted(benign, key=lambda clip: clip.origin)], load, cache)
        for clip in target.clips:
            found.setdefault(clip.clip_id, distinct.setdefault(speech.key, speech))
    return found


def holding(takes: Iterable[Take], clips: Set[str]) -> tuple[list[Take], set[str]]:
    """The first of `takes` to hold each of `clips`, and the clips that none of them holds."""
    chosen, left = [], set(clips)
    for take in takes:
        if not left.isdisjoint(take.clip_ids):
            chosen.append(take)
            left -= take.clip_ids
    return chosen, left


def _label(session: Session, condition: str) -> str:
    """A condition's name as its takes store it. Another level, tail or noise gives another label."""
    noise = content_key(session.conditions[condition].noise)
    return f"{condition} #{key_of(session.gain_db(condition), session.playback.tail_s, noise)[:8]}"


class TakeStore:
    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.plan, self.session, self.folder = plan, plan.session, folder
        self.by_name = {take.name: take for take in load_takes(folder.takes)}
        self.speech = speech_by_clip(plan, self._source, folder.cache)
        self._labels = {name: _label(self.session, name) for name in self.session.conditions}

    def store_sources(self) -> None:
        """Keep a copy of every source clip. The copies are the digital recorder's captures."""
        paths = {clip_id: source_path(self.folder.path, clip_id) for clip_id in self.plan.playlist}
        new = [clip_id for clip_id, path in paths.items() if not path.exists()]
        for clip_id in track(new, "Storing the clips"):
            write_wav(paths[clip_id], self.plan.playlist[clip_id].load())

    def of(self, condition: str) -> list[Take]:
        return [take for take in self.by_name.values() if take.condition == self._labels[condition]]

    def playable(self, condition: str | None = None) -> list[Take]:
        """The takes that may be played in a room, for one condition or for any, past or present."""
        takes = self.by_name.values() if condition is None else self.of(condition)
        return [take for take in takes if not take.simulation_only]

    def scenes(self, condition: str) -> Iterator[Scene]:
        """The takes that can be simulated: all their clips share one speech, and their markers match it."""
        spec = self.session.conditions[condition]
        for take in self.of(condition):
            speeches = {self.speech[clip_id] for clip_id in take.clip_ids if clip_id in self.speech}
            if len(speeches) == 1 and take.marker_db == self._marker_db(condition, speech := speeches.pop()):
                yield Scene(take, speech, self.session.seed, spec.level_db, spec.noise)

    def all_for_room(self) -> list[Take]:
        """Takes that hold every clip in every condition. Any that are missing are written."""
        takes = []
        for condition in self.session.conditions:
            chosen, left = holding(self.playable(condition), self.plan.playlist.keys())
            takes += chosen + self._write_for_room(condition, left)
        return takes

    def for_room(self, condition: str, clips: Set[str]) -> list[Take]:
        """Takes that hold `clips` and no others, so that no time in the room is wasted."""
        chosen, left = holding((take for take in self.playable(condition) if take.clip_ids <= clips), clips)
        return chosen + self._write_for_room(condition, left)

    def write_for_simulation(self, condition: str, clips: Set[str]) -> list[Take]:
        """New takes of `clips`. Each target's speech gets takes of its own, so that it has its own noise."""
        takes = []
        for speech in dict.fromkeys(self.speech.values()):
            if own := {clip_id for clip_id in clips if self.speech[clip_id] is speech}:
                takes += self._write(condition, own, self._marker_db(condition, speech), simulation_only=True)
        return takes

    def _write_for_room(self, condition: str, clips: Set[str]) -> list[Take]:
        if not clips:
            return []
        # The markers keep the level that the room has heard. Gain control would treat another level
        # differently, which would look as if the microphone had been moved.
        longest = max(self.playable(condition), key=lambda take: take.duration_s, default=None)
        first_speech = next(iter(self.speech.values()))
        marker_db = longest.marker_db if longest else self._marker_db(condition, first_speech)
        return self._write(condition, clips, marker_db, simulation_only=False)

    def _write(
        self, condition: str, clips: Set[str], marker_db: float, *, simulation_only: bool
    ) -> list[Take]:
        sources = []
        for clip_id, clip in self.plan.playlist.items():
            if clip_id in clips:
                name, load = name_of(clip.file.path), partial(self._source, clip_id)
                sources.append(Source(clip_id, name, clip.sound.duration_s, load, clip.origin))
        written = write_takes(
            self.folder.takes,
            sources,
            condition=self._labels[condition],
            sample_rate=self.plan.sample_rate,
            gain_db=self.session.gain_db(condition),
            tail_s=self.session.playback.tail_s,
            salt="" if simulation_only else self.folder.state.salt,
            marker_db=marker_db,
            simulation_only=simulation_only,
        )
        self.by_name |= {take.name: take for take in written}
        return written

    def _marker_db(self, condition: str, speech: Speech) -> float:
        return min(speech.marker_db + self.session.gain_db(condition), MAX_MARKER_DB)

    def _source(self, clip_id: str) -> Audio:
        stored = source_path(self.folder.path, clip_id)
        return read_wav(stored) if stored.exists() else self.plan.playlist[clip_id].load()
