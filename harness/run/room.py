"""Playing takes through a real loudspeaker, one condition after another."""

import sys
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness.config.conditions import ConditionSpec
from harness.config.session import Session
from harness.errors import Incomplete
from harness.io.terminal import ask, say, warn
from harness.rig.recorders import Recorder, inputs_of
from harness.run import uploads
from harness.run.bands import trigger_bands
from harness.run.folder import Play
from harness.run.recordings import RecordingStore
from harness.run.retakes import Player, Wanted
from harness.run.selection import Selection, select
from harness.run.workers import Workers
from harness.takes import Take, estimate_duration_s

if TYPE_CHECKING:
    from harness.rig.live import LiveRig


def arrangements(conditions: Mapping[str, ConditionSpec]) -> dict[str, str]:
    """For each condition, the one at which a person last arranged the room: itself or an earlier one.

    A condition needs a person if it has a prompt, or if it would otherwise sound just like an earlier one.
    """
    found: dict[str, str] = {}
    sounds: list[object] = []
    for name, spec in conditions.items():
        sound = spec.level_db, spec.noise
        if not found or spec.prompt or sound in sounds:
            current, sounds = name, []
        sounds.append(sound)
        found[name] = current
    return found


class RoomPlayer(Player):
    """Plays what the recorders in the room lack. If they lack nothing, no device is opened."""

    _rig: "LiveRig"

    def __init__(self, store: RecordingStore, workers: Workers, *, unattended: bool, retake: bool) -> None:
        super().__init__(store, workers, store.session.in_room)
        self.unattended, self.retake = unattended, retake
        self.live = {recorder.name: recorder for recorder in self.recorders if recorder.live}
        self._arranged_for: str | None = None
        self._later_s = 0.0
        # If a live recorder has too few clips to finish, its retakes are counted from zero in each run.
        self._short = self._shortfalls()

    def record(self) -> None:
        if not (due := self.due(self.session.conditions, attempt=0)):
            return
        # Only the devices that are needed are opened, so one that has all its clips may be unplugged.
        devices = {self.live[name].device for wanted in due.values() for name in wanted if name in self.live}
        recorders = [recorder for recorder in self.live.values() if recorder.device in devices]
        self._rig = make_rig(self.session, recorders, self.store.folder.recordings)
        self._rig.phones.examine = partial(uploads.examine, self.store.folder.takes)
        with self._rig:
            self._bands = trigger_bands(self.store.plan)
            self._rig.check_bands(self._bands)
            for noise in filter(None, (self.session.conditions[condition].noise for condition in due)):
                self._rig.check_noise(noise)
            self._gather(self._rig.phones.names, due)
            durations_s = [self._duration_s(wanted) for wanted in due.values()]
            for number, condition in enumerate(due, 1):
                self._later_s = sum(durations_s[number:])
                self.play_until_captured([condition])
            self._rig.phones.unfinished = {name for name, _ in self._shortfalls()}
        self.store.align(self.workers)  # an upload may arrive until the last moment

    def due(self, conditions: Iterable[str], attempt: int) -> dict[str, Wanted]:
        due = super().due(conditions, attempt)
        for condition, wanted in due.items():
            for name in wanted.keys() & self.live.keys():
                if uploads.are_enough(select(self.store, name, condition), self.store.plan):
                    del wanted[name]
        return {condition: wanted for condition, wanted in due.items() if wanted}

    def insists(self, recorder: Recorder, condition: str, attempt: int) -> bool:
        if recorder.by_hand:
            return self.retake and attempt == 0
        return (recorder.name, condition) in self._short

    def played(self, recorder: Recorder, condition: str) -> Iterable[Take]:
        takes = {take.name: take for take in self.takes.of(condition)}
        plays = self.store.folder.state.plays
        return [takes[play.take] for play in plays if play.take in takes and recorder.name in play.recorders]

    def play(self, due: dict[str, Wanted], attempt: int) -> None:
        [(condition, wanted)] = due.items()
        self._gather(wanted, [condition])
        if not (wanted := self.due([condition], attempt).get(condition, {})):
            return  # uploads have brought the clips
        clips = set().union(*wanted.values())
        takes = self.takes.for_room(condition, clips)
        if attempt:
            say(f"Retake {attempt} of at most {self.session.playback.max_retakes}. Lost clips: {len(clips)}.")
        else:
            self._arrange(condition)
        listening, noisy = self._listening(wanted), bool(self.session.conditions[condition].noise)
        everyone = len(listening) == len(self._listening(self.live))
        self._rig.sound_check(takes[0].playback, listening, self._bands, noisy=noisy, everyone=everyone)
        ask_to_start([name for name in wanted if name not in self.live], unattended=self.unattended)
        for number, take in enumerate(takes, 1):
            recorders = [name for name in wanted if wanted[name] & take.clip_ids]
            then_s = sum(later.duration_s for later in takes[number:]) + self._later_s
            self._play_take(condition, take, recorders, then_s)
        if apps := self._rig.phones.ask_for_files(wanted):
            self._gather(apps, [condition])

    def _shortfalls(self) -> set[tuple[str, str]]:
        """The live recorders, with the conditions under which they have too few clips to finish."""
        return {
            (name, condition)
            for condition in self.session.conditions
            for name in self.live
            if select(self.store, name, condition).shortfall(self.store.plan)
        }

    def _gather(self, names: Collection[str], conditions: Collection[str]) -> None:
        """Wait until each phone among `names` is ready to record, or has sent files that hold its clips."""

        def lacking(name: str) -> int:
            self.store.align(self.workers)
            selections = (select(self.store, name, condition) for condition in conditions)
            return sum(len(each.lost) for each in selections if not uploads.are_enough(each, self.store.plan))

        self._rig.phones.gather(names, lacking)

    def _listening(self, names: Iterable[str]) -> list[str]:
        """Those of the recorders whose sound reaches the run while it plays."""
        return [name for name in names if name in self.live and name not in self._rig.phones.using_apps()]

    def _duration_s(self, wanted: Wanted) -> float:
        clips = (self.store.plan.playlist[clip_id] for clip_id in set().union(*wanted.values()))
        after_s = self.session.playback.tail_s + self.session.pauses.mean_s
        return estimate_duration_s((clip.sound.duration_s for clip in clips), after_s)

    def _arrange(self, condition: str) -> None:
        """Wait for a person, unless the room is known to be arranged for this condition."""
        leaders = arrangements(self.session.conditions)
        leader, before = leaders[condition], self._arranged_for
        self._arranged_for = leader
        prompt = self.session.conditions[leader].prompt
        as_found = leader == next(iter(leaders)) and not prompt
        rearranged = any(self.takes.playable(name) for name in leaders if leaders[name] != leader)
        if leader != before and (rearranged or not as_found):
            instruction = f"Condition `{condition}`: {prompt or 'set up the room for it.'}"
            (say if self.unattended else ask)(instruction)

    def _play_take(self, condition: str, take: Take, recorders: list[str], then_s: float) -> None:
        live = self._listening(recorders)
        before = {name: select(self.store, name, condition) for name in live}
        number = max(map(self.store.next_number, self.live.values()), default=1)
        stem = f"{number:04}-{take.name}"
        self._rig.play(
            take.playback,
            stem,
            noise=self.session.conditions[condition].noise,
            title=f"{take.name} ({condition}, {len(take.slots)} clips)",
            only=live,
            then_s=then_s,
        )
        # A recorder that was down has not used up a retake.
        listeners = [name for name in recorders if name not in self._rig.lost]
        play = Play(take=take.name, recorders=listeners, stem=stem, began_at=self._rig.began_at)
        self.store.folder.state.plays.append(play)
        self.store.folder.save()
        self.store.align(self.workers)
        after = {name: select(self.store, name, condition) for name in live}
        self._report(take, after)
        for name, selection in after.items():
            if before[name].first_take not in (None, selection.first_take) and selection.set_aside:
                warn(
                    f"{name} changed between takes of condition `{condition}`. "
                    f"Its {len(selection.set_aside)} earlier captures are set aside and count as lost."
                )
            elif selection.set_aside & take.clip_ids and before[name].first_take == selection.first_take:
                raise Incomplete(selection.describe_change(name, condition))

    def _report(self, take: Take, selections: Mapping[str, Selection]) -> None:
        clips = take.clip_ids
        for name, selection in selections.items():
            say(f"{take.name}: {name} has {len(clips - selection.lost)} of {len(clips)} clips.")
        everywhere = clips.intersection(*(selection.damaged for selection in selections.values()))
        if everywhere and len({self.live[name].device for name in selections}) > 1:
            warn(
                "Every device heard a break in the same clips, so the playback broke. "
                "If this repeats, close other programs and connect the loudspeaker by cable."
            )


def make_rig(session: Session, recorders: Iterable[Recorder], recordings: Path) -> "LiveRig":
    """The session's loudspeaker together with the live `recorders`, which write under `recordings`."""
    from harness.rig.live import LiveRig

    assert session.loudspeaker
    inputs = inputs_of(recorders)
    return LiveRig(session.loudspeaker, inputs.microphones, inputs.phones, session.browser, recordings)


def ask_to_start(names: list[str], *, unattended: bool) -> None:
    """Wait for a person to start the recorders that the harness cannot start."""
    if names and not unattended and sys.stdin.isatty():
        ask(f"Start recording on {', '.join(names)}.")
