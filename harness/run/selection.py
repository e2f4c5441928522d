"""Choosing the one capture of each clip that counts, for one recorder under one condition."""

from dataclasses import dataclass, field

from harness.align.result import FoundTake, Placement, setup_change
from harness.plan import Plan
from harness.results import Status
from harness.run.air import is_playback_itself
from harness.run.alignments import Recording
from harness.run.recordings import RecordingStore


@dataclass(frozen=True)
class Occurrence:
    """A clip in a recording."""

    recording: Recording
    placement: Placement


@dataclass
class Setup:
    """The good captures that were made while a recorder's level and response stayed the same."""

    first: FoundTake
    ok: dict[str, Occurrence] = field(default_factory=dict)


@dataclass(frozen=True)
class Selection:
    ok: dict[str, Occurrence] = field(default_factory=dict)
    damaged: dict[str, Occurrence] = field(default_factory=dict)
    lost: set[str] = field(default_factory=set)
    """Every needed clip that is not `ok`."""
    first_take: FoundTake | None = None
    """The first take that was found in the chosen set-up."""
    set_aside: set[str] = field(default_factory=set)
    """Lost clips that were captured, but in another set-up than the chosen one."""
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

    def shortfall(self, plan: Plan) -> str | None:
        """Why these captures are too few to finish some target's rows. None if they are enough."""
        for target in plan.targets:
            needed = {clip.clip_id for clip in target.clips}
            lost = len(needed & self.lost)
            if lost > plan.session.max_lost * len(needed):
                return f"{lost} of {len(needed)} clips are damaged or missing, more than `max_lost` allows"
            lost = sum(piece.clip_id in self.lost for piece in target.pieces)
            if lost > plan.session.max_lost * len(target.pieces):
                return (
                    f"{lost} of {len(target.pieces)} pieces of the background are damaged or missing, "
                    "more than `max_lost` allows"
                )
            for name, detector in plan.session.detectors.items():
                if not target.can_calibrate(self.lost, detector.false_alarm_rate):
                    return f"too few reference clips are left to hold the false-alarm rate of `{name}`"
        return None

    def describe_change(self, recorder: str, condition: str) -> str:
        return (
            f"{recorder} changed between takes of condition `{condition}`: {self.change}. "
            f"{len(self.set_aside)} captures are set aside, since they cannot share the others' calibration. "
            "Put the microphone and the volume back and run again, "
            "or rename the condition to record it afresh."
        )


def select(store: RecordingStore, recorder: str, condition: str) -> Selection:
    """Choose the set-up that captured the most clips, and within it each clip's first good capture.

    Captures from different set-ups are never mixed, because one calibration would not fit both.
    """
    needed = store.plan.playlist
    takes = {take.name for take in store.takes.of(condition)}
    can_move = store.session.recorder(recorder).in_room
    setups: list[Setup] = []
    damaged: dict[str, Occurrence] = {}
    recordings = store.aligned(recorder, condition)
    for recording in (
        store.session.recorder(recorder).by_hand and _through_air(recordings, takes)
    ) or recordings:
        found_takes = (found for found in recording.alignment.takes if found.take in takes)
        setup_of = {found.take: _join(setups, found, can_move) for found in found_takes}
        for placement in recording.alignment.placements:
            if placement.take in setup_of and placement.clip_id in needed:
                kept = setup_of[placement.take].ok if placement.status == "ok" else damaged
                kept.setdefault(placement.clip_id, Occurrence(recording, placement))
    if not setups:
        return Selection(lost=set(needed))
    best = max(setups, key=lambda setup: len(setup.ok))
    lost = needed.keys() - best.ok.keys()
    others = [setup for setup in setups if not lost.isdisjoint(setup.ok)]
    return Selection(
        ok=best.ok,
        damaged={clip_id: occurrence for clip_id, occurrence in damaged.items() if clip_id in lost},
        lost=lost,
        first_take=best.first,
        set_aside={clip_id for setup in others for clip_id in setup.ok if clip_id in lost},
        change=setup_change(best.first, others[-1].first) if others else None,
    )


def _through_air(recordings: list[Recording], takes: set[str]) -> list[Recording]:
    """The real recordings of `takes`. They replace a copy of the playback that was brought by mistake."""
    return [
        recording
        for recording in recordings
        if any(found.take in takes and not is_playback_itself(found) for found in recording.alignment.takes)
    ]


def _join(setups: list[Setup], found: FoundTake, can_move: bool) -> Setup:
    """The set-up that a take was recorded in, which is added to `setups` if it is new."""
    for setup in setups:
        if not (can_move and setup_change(setup.first, found)):
            return setup
    setups.append(Setup(found))
    return setups[-1]
