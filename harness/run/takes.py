"""A run's source clips and takes: which takes exist, and writing new ones. A take is never rewritten."""

from collections.abc import Callable, Iterable, Iterator, Set
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from harness.config.session import Session
from harness.io.audio import Audio, read_wav, write_wav
from harness.io.storage import key_of, name_of, seed_of
from harness.io.terminal import track
from harness.io.yaml import content_key
from harness.plan import Plan, Target
from harness.results import source_path
from harness.rig.recorders import Recorder, Scene
from harness.run.folder import RunFolder
from harness.takes import Source, Take, load_takes, write_takes
from harness.takes.playback import MAX_MARKER_DB
from harness.takes.speech import Speech


def speech_of(target: Target, load: Callable[[str], Audio], cache: Path) -> Speech:
    """A target's reference clips, or its clean clips if it has no reference.

    Adding an attack, a target or clips to test therefore changes no level.
    """
    benign = target.reference or [clip for clip in target.tested if clip.role == "clean"]
    return Speech([clip.clip_id for clip in sorted(benign, key=lambda clip: clip.origin)], load, cache)


def holding(takes: Iterable[Take], clips: Set[str]) -> tuple[list[Take], set[str]]:
    """The first of `takes` to hold each of `clips`, and the clips that none of them holds."""
    chosen, left = [], set(clips)
    for take in takes:
        if not left.isdisjoint(take.clip_ids):
            chosen.append(take)
            left -= take.clip_ids
    return chosen, left


def _label(session: Session, condition: str) -> str:
    """A condition's name as its takes store it. Another level, tail, noise or pause gives another label."""
    noise, pauses = content_key(session.conditions[condition].noise), session.pauses
    key = key_of(session.gain_db(condition), session.playback.tail_s, noise, *[pauses] * any(pauses))
    return f"{condition} #{key[:8]}"


class TakeStore:
    """The takes of a plan. The levels of markers and simulated noise follow its first target's speech."""

    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.folder, self.by_name = folder, {take.name: take for take in load_takes(folder.takes)}
        self._labels = {name: _label(plan.session, name) for name in plan.session.conditions}
        self._serve(plan, others=set())

    def _serve(self, plan: Plan, others: Set[str]) -> None:
        self.plan, self.session, self._others = plan, plan.session, others
        self._speech = speech_of(plan.targets[0], self._source, self.folder.cache)

    def in_room(self) -> Self:
        """These takes, for the recorders in the room alone. They hear a shared clip once."""
        return self._part(self.plan, self.plan.targets, self.session.in_room)

    def simulations(self) -> Iterator[Self]:
        """These takes, for the simulated recorders alone: once for each seed and each target's speech.

        A clip that two targets share is therefore simulated under the noise of each.
        """
        recorders = [recorder for recorder in self.session.rig if not recorder.in_room]
        for plan in self.plan.by_seed:
            by_speech: dict[str, list[Target]] = {}
            for target in plan.targets:
                speech = speech_of(target, self._source, self.folder.cache)
                by_speech.setdefault(speech.key, []).append(target)
            yield from (self._part(plan, targets, recorders) for targets in by_speech.values())

    def _part(self, plan: Plan, targets: list[Target], recorders: list[Recorder]) -> Self:
        """A store for some of `plan`. It sees the takes that the other parts write."""
        own = replace(plan, session=plan.session.with_recorders(recorders), targets=targets, repeats=[])
        part = copy(self)
        part._serve(own, others=plan.playlist.keys() - own.playlist.keys())
        return part

    def store_sources(self) -> None:
        """Keep a copy of every source clip. The copies are the digital recorder's captures."""
        targets = [target for plan in self.plan.by_seed for target in plan.targets]
        clips = {clip.clip_id: clip for target in targets for clip in target.clips}
        paths = {clip_id: source_path(self.folder.path, clip_id) for clip_id in clips}
        new = [clip_id for clip_id, path in paths.items() if not path.exists()]
        for clip_id in track(new, "Storing the clips"):
            write_wav(paths[clip_id], self.plan.held.get(clip_id, clips[clip_id].load))

    def of(self, condition: str) -> list[Take]:
        return [take for take in self.by_name.values() if take.condition == self._labels[condition]]

    def playable(self, condition: str | None = None) -> list[Take]:
        """The takes that may be played in a room, for one condition or for any, past or present."""
        takes = self.by_name.values() if condition is None else self.of(condition)
        return [take for take in takes if not take.simulation_only]

    def scenes(self, condition: str) -> Iterator[Scene]:
        """The takes that can be simulated: their clips and their markers' level are this speech's."""
        spec, own = self.session.conditions[condition], self.plan.playlist.keys()
        for take in self.of(condition):
            suits = take.clip_ids.isdisjoint(self._others) and not own.isdisjoint(take.clip_ids)
            if suits and take.marker_db == self._marker_db(condition):
                yield Scene(take, self._speech, self.session.seed, spec.level_db, spec.noise)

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
        if not clips:
            return []
        return self._write(condition, clips, self._marker_db(condition), simulation_only=True)

    def _write_for_room(self, condition: str, clips: Set[str]) -> list[Take]:
        if not clips:
            return []
        # The markers keep the level that the room has heard. Gain control would treat another level
        # differently, which would look as if the microphone had been moved.
        longest = max(self.playable(condition), key=lambda take: take.duration_s, default=None)
        marker_db = longest.marker_db if longest else self._marker_db(condition)
        return self._write(condition, clips, marker_db, simulation_only=False)

    def _write(
        self, condition: str, clips: Set[str], marker_db: float, *, simulation_only: bool
    ) -> list[Take]:
        sources, playlist = [], list(self.plan.playlist.items())
        if self.session.pauses.jitter_s and not simulation_only:
            # In one order for all, a closed device's log of one run or condition could pass for another's.
            order = seed_of(self.folder.state.salt, condition)
            playlist.sort(key=lambda entry: entry[1].place(order))
        for clip_id, clip in playlist:
            if clip_id in clips:
                name, load = name_of(clip.file.path), partial(self._source, clip_id)
                attackers = clip.load_trigger if clip.from_attacker else None
                sources.append(Source(clip_id, name, clip.sound.duration_s, load, clip.origin, attackers))
        written = write_takes(
            self.folder.takes,
            sources,
            condition=self._labels[condition],
            sample_rate=self.plan.sample_rate,
            gain_db=self.session.gain_db(condition),
            tail_s=self.session.playback.tail_s,
            pauses=self.session.pauses,
            salt="" if simulation_only else self.folder.state.salt,
            marker_db=marker_db,
            simulation_only=simulation_only,
        )
        self.by_name |= {take.name: take for take in written}
        return written

    def _marker_db(self, condition: str) -> float:
        return min(self._speech.marker_db + self.session.gain_db(condition), MAX_MARKER_DB)

    def _source(self, clip_id: str) -> Audio:
        clip = self.plan.playlist[clip_id]
        if clip.role == "background":
            return clip.load()
        return self.plan.held.get(clip_id, partial(self._read, clip_id))

    def _read(self, clip_id: str) -> Audio:
        stored = source_path(self.folder.path, clip_id)
        return read_wav(stored) if stored.exists() else self.plan.playlist[clip_id].load()
