"""Deciding the status of each clip of one take, and summarising how the take was recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from harness.align import faults, levels, pilots, reach
from harness.align.faults import TransportFault
from harness.align.follow import Piece
from harness.align.holes import find_holes
from harness.align.reference import TakeSignal
from harness.align.result import FoundTake, Limit, Placement
from harness.align.scan import Track
from harness.align.stretch import Stretch, measure_stretches
from harness.takes import Slot

MAX_LISTED_FAULTS = 50
EDGE_S = 0.0005  # tolerance, so that a recording that starts exactly with a clip holds all of it


@dataclass(frozen=True)
class _Part:
    """A stretch with the faults before it, in it and after it."""

    stretch: Stretch
    before: TransportFault | None
    within: list[TransportFault]
    after: TransportFault | None
    first_s: float
    last_s: float
    """A clip between these two playback times may be in the recording, at least in part."""


def judge(track: Track, reference: TakeSignal, pieces: Sequence[Piece]) -> tuple[FoundTake, list[Placement]]:
    """Summarise one take and place its clips. `pieces` are all its pieces, in the order of the recording."""
    stretches = measure_stretches(track, reference, pieces)
    reach.extend(track, reference, stretches)
    measured = [levels.measure_levels(track, reference, stretch) for stretch in stretches]
    ends = [
        faults.at_start(track, stretches[0]),
        *(faults.between(track, before, after) for before, after in pairwise(stretches)),
        faults.at_end(track, stretches[-1]),
    ]
    parts = []
    for stretch, following, holes, (before, after) in zip(
        stretches, [*stretches[1:], None], find_holes(measured, track.step), pairwise(ends), strict=True
    ):
        first_s = min(stretch.start_s, stretch.piece.anchors[0].cell.start_s)
        last_s = max(stretch.end_s, stretch.piece.anchors[-1].cell.end_s)
        if following:
            room_s = stretch.clock.to_playback(following.clock.to_recording(following.start_s))
            last_s = max(last_s, min(room_s, following.start_s))
        parts.append(_Part(stretch, before, faults.within(track, stretch, holes), after, first_s, last_s))

    placements = []
    for slot in reference.take.slots:
        occurrences = [placement for part in parts if (placement := _place(track, slot, part))]
        placements += sorted(occurrences, key=lambda placement: placement.status != "ok")[:1]
    placements = pilots.confirmed(track, stretches, placements)
    found = [ends[0], *(fault for part in parts for fault in (*part.within, part.after))]
    texts = [fault.text for fault in found if fault]
    return _found_take(track, stretches, levels.snr_db(measured), texts), placements


def _place(track: Track, slot: Slot, part: _Part) -> Placement | None:
    stretch, take = part.stretch, part.stretch.piece.take
    end_s = slot.start_s + slot.duration_s + take.tail_s
    if end_s <= part.first_s or slot.start_s >= part.last_s:
        return None
    first_s, last_s = take.heard_s(slot)
    start_s, drift = stretch.clock.around(slot.start_s, end_s)
    if start_s < -EDGE_S or start_s + (end_s - slot.start_s) * (1 + drift) > track.duration_s + EDGE_S:
        reason = f"the recording {'starts' if start_s < 0 else 'ends'} inside the clip"
    elif stretch.holds(slot):
        hits = (fault.text for fault in part.within if fault.start_s < last_s and fault.end_s > first_s)
        reason = next(hits, "")
    else:
        fault, side = (part.before, "before") if first_s < stretch.start_s else (part.after, "after")
        reason = fault.text if fault else f"no marker is heard {side} the clip to show that it is whole"
    return Placement(
        take=take.name,
        clip_id=slot.clip_id,
        status="damaged" if reason else "ok",
        start_s=start_s * track.rate.speed,
        reason=reason,
        drift_ppm=_drift_ppm(track, drift),
        polarity=stretch.response.polarity,
    )


def _drift_ppm(track: Track, drift: float) -> float:
    return ((1 + drift) * track.rate.speed - 1) * 1e6


def _found_take(track: Track, stretches: Sequence[Stretch], snr_db: float, texts: list[str]) -> FoundTake:
    main = max(stretches, key=lambda stretch: len(stretch.piece.words))
    first_s, last_s = stretches[0].piece.anchors[0].at_s, stretches[-1].piece.anchors[-1].at_s
    if len(texts) > MAX_LISTED_FAULTS:
        texts = [*texts[:MAX_LISTED_FAULTS], f"and {len(texts) - MAX_LISTED_FAULTS} more"]
    bandwidth_hz, is_wider = levels.bandwidth_hz(track, main)
    limits: dict[str, Limit] = {"bandwidth_hz": "at least"} if is_wider else {}
    if abs(snr_db) >= levels.MAX_SNR_DB:
        limits["snr_db"] = "at least" if snr_db > 0 else "at most"
    return FoundTake(
        take=main.piece.take.name,
        offset_s=stretches[0].clock.offset_s * track.rate.speed,
        drift_ppm=_drift_ppm(track, main.clock.drift),
        polarity=main.response.polarity,
        snr_db=snr_db,
        clipped_share=track.clipped_share(first_s, last_s),
        bandwidth_hz=bandwidth_hz,
        level_db=main.response.level_db,
        response_db=(main.response.bands_db - main.response.level_db).tolist(),
        uncertainty_db=main.response.uncertainty_db,
        faults=texts,
        limits=limits,
    )
