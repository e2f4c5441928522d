"""Takes through a real loudspeaker: the clips needed, minus the clips captured, make the next take."""

import sys
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from harness.config.conditions import ConditionSpec
from harness.errors import Incomplete
from harness.io.terminal import ask, say, warn
from harness.run.archive import Archive, clips_in
from harness.run.folder import Play
from harness.run.ledger import Ledger, describe_change, read_ledger
from harness.run.workers import Workers
from harness.takes import Take, estimate_duration_s

if TYPE_CHECKING:
    from harness.rig.live import LiveRig

Wanted = dict[str, set[str]]
"""The clips to play, for each recorder that has any."""


def render_takes(archive: Archive, condition: str, *, retake: bool = False) -> list[Take]:
    """The takes to play elsewhere. With `retake`, short ones of just what the file recorders lack."""
    lost = {
        clip_id
        for recorder in archive.session.named("files")
        for clip_id in read_ledger(archive, recorder, condition).lost
    }
    if retake:
        return _exactly(archive, condition, lost)
    return archive.cover(condition, set(archive.plan.playlist), archive.takes_of(condition), physical=True)


def _exactly(archive: Archive, condition: str, wanted: set[str]) -> list[Take]:
    """Takes that spend no room time on anything but the wanted clips."""
    usable = [take for take in archive.takes_of(condition) if clips_in(take) <= wanted]
    return archive.cover(condition, wanted, usable, physical=True)


def arrangements(conditions: Mapping[str, ConditionSpec]) -> dict[str, str]:
    """For each condition, the one at which a person last arranged the room: itself or an earlier one.

    A condition needs a person if it has a prompt, or if nothing else would make it differ from one before.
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


class Room:
    """Plays what the attached, browser and file recorders lack. No device is opened if that is nothing."""

    _rig: "LiveRig"

    def __init__(self, archive: Archive, workers: Workers, *, unattended: bool, retake: bool) -> None:
        self.archive, self.session, self.workers = archive, archive.session, workers
        self.unattended, self.retake = unattended, retake
        self.live, self.files = self.session.named("device", "browser"), self.session.named("files")
        self._arranged_for: str | None = None
        # Each run gives a live recorder that is short of clips its retakes anew.
        self._short = {
            condition: [recorder for recorder in self.live if self._is_short(recorder, condition)]
            for condition in self.session.conditions
        }

    def record(self) -> None:
        due = {name: wanted for name in self.session.conditions if (wanted := self._wanted(name, 0))}
        if not due:
            return
        with self._make_rig({recorder for wanted in due.values() for recorder in wanted}) as self._rig:
            for noise in filter(None, (self.session.conditions[condition].noise for condition in due)):
                self._rig.check_noise(noise)
            durations_s = [self._duration_s(wanted) for wanted in due.values()]
            for number, condition in enumerate(due, 1):
                self._record(condition, then_s=sum(durations_s[number:]))

    def _record(self, condition: str, then_s: float) -> None:
        limit = self.session.playback.max_retakes
        for attempt in range(1 + limit):
            if not (wanted := self._wanted(condition, attempt)):
                return
            clips = set().union(*wanted.values())
            takes = _exactly(self.archive, condition, clips)
            if attempt:
                say(f"Retake {attempt} of at most {limit}. Lost clips: {len(clips)}.")
            else:
                for take in takes:
                    self._rig.check_band(take.playback)
                self._arrange(condition)
            self._rig.sound_check(takes[0].playback, only=wanted)
            by_hand = [recorder for recorder in wanted if recorder in self.files]
            if by_hand and not self.unattended and sys.stdin.isatty():
                ask(f"Start recording on {', '.join(by_hand)}.")
            for number, take in enumerate(takes, 1):
                recorders = [name for name in wanted if wanted[name] & clips_in(take)]
                later_s = sum(later.duration_s for later in takes[number:])
                self._play(condition, take, recorders, later_s + then_s)

    def _is_short(self, recorder: str, condition: str) -> bool:
        ledger = read_ledger(self.archive, recorder, condition)
        return any(ledger.shortfall(target, self.session) for target in self.archive.plan.targets)

    def _wanted(self, condition: str, attempt: int) -> Wanted:
        insist = self._short[condition] + (self.files if self.retake and not attempt else [])
        takes = {take.name: take for take in self.archive.takes_of(condition)}
        wanted = {}
        for recorder in self.live + self.files:
            tries = Counter(
                clip_id
                for play in self.archive.folder.state.plays
                if play.take in takes and recorder in play.recorders
                for clip_id in clips_in(takes[play.take])
            )
            allowed = self.session.playback.max_retakes if recorder in self.live else 0
            lost = read_ledger(self.archive, recorder, condition).lost
            if clips := {clip_id for clip_id in lost if recorder in insist or tries[clip_id] <= allowed}:
                wanted[recorder] = clips
        return wanted

    def _duration_s(self, wanted: Wanted) -> float:
        clips = (self.archive.plan.playlist[clip_id] for clip_id in set().union(*wanted.values()))
        return estimate_duration_s((clip.sound.duration_s for clip in clips), self.session.playback.tail_s)

    def _make_rig(self, recorders: set[str]) -> "LiveRig":
        """A device that has all its clips need not be in the room any more."""
        from harness.rig.live import LiveRig

        session = self.session
        assert session.loudspeaker
        devices = {spec.device for name, spec in session.microphones.items() if name in recorders}
        microphones = {name: spec for name, spec in session.microphones.items() if spec.device in devices}
        phones = [name for name in session.named("browser") if name in recorders]
        return LiveRig(
            session.loudspeaker, microphones, phones, session.browser, self.archive.folder.recordings
        )

    def _arrange(self, condition: str) -> None:
        """Wait for a person, unless the room is known to stand as the condition needs it."""
        leaders = arrangements(self.session.conditions)
        leader, before = leaders[condition], self._arranged_for
        self._arranged_for = leader
        prompt = self.session.conditions[leader].prompt
        as_found = leader == next(iter(leaders)) and not prompt
        rearranged = any(self.archive.takes_of(name) for name in leaders if leaders[name] != leader)
        if leader != before and (rearranged or not as_found):
            instruction = f"Condition `{condition}`: {prompt or 'set up the room for it.'}"
            (say if self.unattended else ask)(instruction)

    def _play(self, condition: str, take: Take, recorders: list[str], then_s: float) -> None:
        live = [recorder for recorder in recorders if recorder in self.live]
        before = {recorder: read_ledger(self.archive, recorder, condition) for recorder in live}
        number = max(map(self.archive.next_number, self.live), default=1)
        self._rig.play(
            take.playback,
            f"{number:04}-{take.name}",
            noise=self.session.conditions[condition].noise,
            title=f"{take.name} ({condition}, {len(take.slots)} clips)",
            only=live,
            then_s=then_s,
        )
        # A recorder that was down has not used up a try.
        listeners = [recorder for recorder in recorders if recorder not in self._rig.lost]
        self.archive.folder.state.plays.append(Play(take=take.name, recorders=listeners))
        self.archive.folder.save()
        self.archive.align(self.workers)
        after = {recorder: read_ledger(self.archive, recorder, condition) for recorder in live}
        self._report(take, after)
        for recorder, ledger in after.items():
            if before[recorder].hearing not in (None, ledger.hearing) and ledger.set_aside:
                warn(
                    f"{recorder} changed between takes of condition `{condition}`. "
                    f"Its {len(ledger.set_aside)} earlier captures are set aside and count as lost."
                )
            elif ledger.set_aside & clips_in(take) and before[recorder].hearing == ledger.hearing:
                raise Incomplete(describe_change(recorder, condition, ledger))

    def _report(self, take: Take, ledgers: Mapping[str, Ledger]) -> None:
        clips = clips_in(take)
        for recorder, ledger in ledgers.items():
            say(f"{take.name}: {recorder} has {len(clips - ledger.lost)} of {len(clips)} clips.")
        devices = {self.session.recorders[recorder].device or recorder for recorder in ledgers}
        everywhere = clips.intersection(*(ledger.damaged for ledger in ledgers.values()))
        if len(devices) > 1 and everywhere:
            warn(
                "Every device heard a break in the same clips, so the playback broke. "
                "If this repeats, close other programs and connect the loudspeaker by cable."
            )
