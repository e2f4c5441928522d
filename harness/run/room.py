"""Takes through a real loudspeaker: the clips needed, minus the clips captured, make the next take."""

import sys
from collections import Counter
from contextlib import ExitStack
from typing import TYPE_CHECKING

from harness.errors import Incomplete
from harness.run.archive import Archive, clips_in
from harness.run.folder import Play
from harness.run.ledger import describe_change, read_ledger
from harness.run.workers import Workers
from harness.takes import Take
from harness.terminal import ask, say

if TYPE_CHECKING:
    from harness.rig.live import LiveRig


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


class Room:
    """Plays what the attached, browser and file recorders lack. No device is opened if that is nothing."""

    def __init__(self, archive: Archive, workers: Workers, *, unattended: bool, retake: bool) -> None:
        self.archive, self.session, self.workers = archive, archive.session, workers
        self.unattended, self.retake = unattended, retake
        self.live, self.files = self.session.named("device", "browser"), self.session.named("files")
        self._rig: LiveRig | None = None
        self._open = ExitStack()

    def record(self) -> None:
        with self._open:
            for condition in self.session.conditions:
                self._record(condition)

    def _record(self, condition: str) -> None:
        limit = self.session.playback.max_retakes
        # Each run gives a live recorder that is short of clips its retakes anew.
        short = [recorder for recorder in self.live if self._is_short(recorder, condition)]
        for attempt in range(1 + limit):
            insist = short + self.files if self.retake and not attempt else short
            if not (wanted := self._wanted(condition, insist)):
                return
            clips = set().union(*wanted.values())
            takes = _exactly(self.archive, condition, clips)
            if attempt:
                say(f"Retake {attempt} of at most {limit}: {len(clips)} clips were lost.")
            else:
                self._prepare(condition)
            self._opened_rig().sound_check(takes[0].playback)
            by_hand = [recorder for recorder in wanted if recorder in self.files]
            if by_hand and not self.unattended and sys.stdin.isatty():
                ask(f"Start recording on {', '.join(by_hand)}.")
            for take in takes:
                self._play(condition, take, [name for name in wanted if wanted[name] & clips_in(take)])

    def _is_short(self, recorder: str, condition: str) -> bool:
        ledger = read_ledger(self.archive, recorder, condition)
        return any(ledger.shortfall(target, self.session) for target in self.archive.plan.targets)

    def _wanted(self, condition: str, insist: list[str]) -> dict[str, set[str]]:
        """The clips to play, for each recorder that has any."""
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

    def _prepare(self, condition: str) -> None:
        """Wait for a person if the condition asks for one, or if only a person can make it differ."""
        spec = self.session.conditions[condition]
        alike = [
            other
            for other in self.session.conditions.values()
            if (other.level_db, other.noise) == (spec.level_db, spec.noise)
        ]
        if spec.prompt or len(alike) > 1:
            instruction = f"Condition `{condition}`: {spec.prompt or 'set up the room for it.'}"
            (say if self.unattended else ask)(instruction)

    def _opened_rig(self) -> "LiveRig":
        from harness.rig.live import LiveRig

        if self._rig is None:
            session = self.session
            assert session.loudspeaker
            # A recorder that has all its clips need not be in the room any more.
            lacking = [
                recorder
                for recorder in self.live
                if any(read_ledger(self.archive, recorder, name).lost for name in session.conditions)
            ]
            microphones = {name: spec for name, spec in session.microphones.items() if name in lacking}
            phones = [name for name in session.named("browser") if name in lacking]
            recordings = self.archive.folder.recordings
            rig = LiveRig(session.loudspeaker, microphones, phones, session.browser, recordings)
            self._rig = self._open.enter_context(rig)
        return self._rig

    def _play(self, condition: str, take: Take, recorders: list[str]) -> None:
        live = [recorder for recorder in recorders if recorder in self.live]
        before = {recorder: read_ledger(self.archive, recorder, condition).hearing for recorder in live}
        number = max(map(self.archive.next_number, self.live), default=1)
        rig = self._opened_rig()
        rig.play(
            take.playback,
            f"{number:04}-{take.name}",
            noise=self.session.conditions[condition].noise,
            title=f"{take.name} ({condition}, {len(take.slots)} clips)",
            only=live,
        )
        # A recorder that was down has not used up a try.
        listeners = [recorder for recorder in recorders if recorder not in rig.lost]
        self.archive.folder.state.plays.append(Play(take=take.name, recorders=listeners))
        self.archive.folder.save()
        self.archive.align(self.workers)
        for recorder in live:
            ledger = read_ledger(self.archive, recorder, condition)
            say(
                f"{take.name}: {recorder} has {len(clips_in(take) - ledger.lost)} of {len(take.slots)} clips."
            )
            if ledger.set_aside & clips_in(take) and before[recorder] == ledger.hearing:
                raise Incomplete(describe_change(recorder, condition, ledger))
