"""Which capture stands for each clip, for one recorder under one condition."""

from dataclasses import dataclass, field

from harness.align.result import Hearing, Placement, setup_change
from harness.config.session import Session
from harness.plan import Target
from harness.results import Status
from harness.run.archive import Archive, Recording


@dataclass(frozen=True)
class Find:
    """A clip in a recording."""

    recording: Recording
    placement: Placement


@dataclass
class Setup:
    """The captures made while a recorder's level and response stayed the same."""

    first: Hearing
    finds: dict[str, Find] = field(default_factory=dict)


@dataclass(frozen=True)
class Ledger:
    ok: dict[str, Find] = field(default_factory=dict)
    damaged: dict[str, Find] = field(default_factory=dict)
    lost: set[str] = field(default_factory=set)
    """Every needed clip that is not `ok`."""
    hearing: Hearing | None = None
    """The first take heard in the set-up that counts."""
    set_aside: set[str] = field(default_factory=set)
    """Lost clips that were captured, but in another set-up than the one that counts."""
    change: str | None = None
    """How that other set-up differs."""

    def status(self, clip_id: str) -> Status:
        return "ok" if clip_id not in self.lost else "damaged" if clip_id in self.damaged else "missing"

    def reason(self, clip_id: str) -> str | None:
        if clip_id in self.damaged:
            return self.damaged[clip_id].placement.reason
        if clip_id in self.set_aside:
            return f"captured only in another set-up: {self.change}"
        return "in no recording" if clip_id in self.lost else None

    def shortfall(self, target: Target, session: Session) -> str | None:
        """Why these captures are too few to finish a target's rows, if they are."""
        needed = {clip.clip_id for clip in target.clips}
        lost = len(needed & self.lost)
        if lost > session.max_lost * len(needed):
            return f"{lost} of {len(needed)} clips are damaged or missing, more than `max_lost` allows"
        for name, detector in session.detectors.items():
            if not target.can_calibrate(self.lost, detector.false_alarm_rate):
                return f"too few reference clips are left to hold the false-alarm rate of `{name}`"
        return None


def read_ledger(archive: Archive, recorder: str, condition: str) -> Ledger:
    """The first sound capture wins, within the one set-up that captured the most clips.

    Captures from different set-ups never share a calibration.
    """
    needed = archive.plan.playlist
    takes = {take.name for take in archive.takes_of(condition)}
    can_move = not archive.session.recorders[recorder].simulate
    setups: list[Setup] = []
    damaged: dict[str, Find] = {}
    for recording in archive.recordings(recorder, condition):
        if recording.alignment is None:
            continue
        setup_of = {
            hearing.take: _join(setups, hearing, can_move)
            for hearing in recording.alignment.hearings
            if hearing.take in takes
        }
        for placement in recording.alignment.placements:
            if placement.take in setup_of and placement.clip_id in needed:
                finds = setup_of[placement.take].finds if placement.status == "ok" else damaged
                finds.setdefault(placement.clip_id, Find(recording, placement))
    if not setups:
        return Ledger(lost=set(needed))
    best = max(setups, key=lambda setup: len(setup.finds))
    lost = needed.keys() - best.finds.keys()
    others = [setup for setup in setups if not lost.isdisjoint(setup.finds)]
    return Ledger(
        ok=best.finds,
        damaged={clip_id: find for clip_id, find in damaged.items() if clip_id in lost},
        lost=lost,
        hearing=best.first,
        set_aside={clip_id for setup in others for clip_id in setup.finds if clip_id in lost},
        change=setup_change(best.first, others[-1].first) if others else None,
    )


def _join(setups: list[Setup], hearing: Hearing, can_move: bool) -> Setup:
    for setup in setups:
        if not (can_move and setup_change(setup.first, hearing)):
            return setup
    setups.append(Setup(hearing))
    return setups[-1]


def describe_change(recorder: str, condition: str, ledger: Ledger) -> str:
    return (
        f"{recorder} changed between takes of condition `{condition}`: {ledger.change}. "
        f"{len(ledger.set_aside)} captures are set aside, since they cannot share the others' calibration. "
        "Put the microphone and the volume back and run again, or rename the condition to record it afresh."
    )
