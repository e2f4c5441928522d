"""From one take's stretches to a verdict on each of its clips, and a summary of how it was heard."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from harness.align import levels, reach
from harness.align.follow import Piece
from harness.align.holes import find_holes
from harness.align.reference import Reference
from harness.align.result import RESPONSE_EDGES_HZ, Hearing, Placement
from harness.align.scan import Track
from harness.align.stretch import Stretch, measure_stretches
from harness.takes import Slot

MAX_LISTED_FAULTS = 50
EDGE_S = 0.0005  # a recording that starts with a clip has not cut it


@dataclass(frozen=True)
class _Fault:
    """Something that damages the clips which overlap it, between two times of the playback."""

    start_s: float
    end_s: float
    text: str


def judge(track: Track, reference: Reference, pieces: Sequence[Piece]) -> tuple[Hearing, list[Placement]]:
    stretches = measure_stretches(track, reference, pieces)
    reach.extend(track, reference, stretches)
    measured = [levels.measure_levels(track, reference, stretch) for stretch in stretches]
    inner = [
        [_silence(stretch, hole.start_s, hole.end_s) for hole in holes] + list(_unheard(stretch))
        for stretch, holes in zip(stretches, find_holes(measured), strict=True)
    ]
    jumps = [_jump(before, after) for before, after in pairwise(stretches)]
    placements = (_place(track, slot, stretches, inner, jumps) for slot in reference.take.slots)
    in_order = [
        fault for faults, jump in zip(inner, [*jumps, None], strict=True) for fault in (*faults, jump)
    ]
    hearing = _hearing(track, stretches, levels.snr_db(measured), [fault.text for fault in in_order if fault])
    return hearing, [placement for placement in placements if placement]


def _length(duration_s: float) -> str:
    return f"{1000 * duration_s:.0f} ms" if duration_s < 1 else f"{duration_s:.1f} s"


def _silence(stretch: Stretch, start_s: float, end_s: float) -> _Fault:
    at_s = stretch.clock.to_recording(start_s)
    return _Fault(start_s, end_s, f"{_length(end_s - start_s)} of silence at {at_s:.2f} s")


def _unheard(stretch: Stretch) -> Iterator[_Fault]:
    """Where markers and speech both vanish, the loudspeaker was silent. Either alone is noise or suppression."""
    anchors = stretch.piece.anchors
    starts_s = [anchor.cell.start_s for anchor in anchors]
    kinds: dict[int, set[bool]] = {}
    for cell in stretch.piece.unheard:
        kinds.setdefault(bisect(starts_s, cell.start_s), set()).add(cell.marker is None)
    for after, seen in sorted(kinds.items()):
        if len(seen) == 2 and 0 < after < len(anchors):
            yield _not_heard(stretch, anchors[after - 1].cell.end_s, anchors[after].cell.start_s)


def _not_heard(stretch: Stretch, start_s: float, end_s: float) -> _Fault:
    first_s, last_s = map(stretch.clock.to_recording, (start_s, end_s))
    return _Fault(start_s, end_s, f"the take is not heard from {first_s:.2f} to {last_s:.2f} s")


def _jump(before: Stretch, after: Stretch) -> _Fault | None:
    jump_s = reach.jump_s(before, after)
    if abs(jump_s) < reach.CONTINUOUS_S:
        return _not_heard(before, before.end_s, after.start_s) if before.end_s < after.start_s else None
    first_s, last_s = before.clock.to_recording(before.end_s), after.clock.to_recording(after.start_s)
    at_s = (first_s + last_s - max(jump_s, 0)) / 2
    if after.start_s < before.end_s - 5:
        text = f"the take is played again from {last_s:.2f} s"
    else:
        text = f"{_length(abs(jump_s))} {'inserted' if jump_s > 0 else 'lost'} near {at_s:.2f} s"
    return _Fault(before.end_s, after.start_s, text)


def _place(
    track: Track,
    slot: Slot,
    stretches: Sequence[Stretch],
    inner: Sequence[Sequence[_Fault]],
    jumps: Sequence[_Fault | None],
) -> Placement | None:
    """The first sound occurrence of a clip, else the first damaged one, else nothing."""
    take = stretches[0].piece.take
    end_s = slot.start_s + slot.duration_s + take.tail_s
    damaged = None
    for number, stretch in enumerate(stretches):
        before, after = (
            (jumps[number - 1] if number else None),
            (jumps[number] if number < len(jumps) else None),
        )
        # A clip between two stretches is damaged if it may be in the recording, and missing if it was skipped.
        first_s = stretch.start_s if before else min(stretch.start_s, stretch.piece.anchors[0].cell.start_s)
        last_s = max(stretch.end_s, stretch.piece.anchors[-1].cell.end_s)
        if after:
            next_s = stretches[number + 1].clock.to_recording(after.end_s)
            last_s = max(last_s, min(float(stretch.clock.to_playback(np.array([next_s]))[0]), after.end_s))
        if end_s <= first_s or slot.start_s >= last_s:
            continue
        start_s, drift = stretch.clock.around(slot.start_s, end_s)
        if start_s < -EDGE_S or start_s + (end_s - slot.start_s) * (1 + drift) > track.duration_s + EDGE_S:
            reason = f"the recording {'starts' if start_s < 0 else 'ends'} inside the clip"
        elif stretch.holds(slot):
            hits = (fault for fault in inner[number] if fault.start_s < end_s and fault.end_s > slot.start_s)
            reason = next((fault.text for fault in hits), "")
        else:
            jump = before if slot.start_s < stretch.start_s else after
            reason = jump.text if jump else "the take is not heard to the end of the clip"
        placement = Placement(
            take=take.name,
            clip_id=slot.clip_id,
            status="damaged" if reason else "ok",
            start_s=start_s,
            reason=reason,
            drift_ppm=drift * 1e6,
            polarity=stretch.response.polarity,
        )
        if not reason:
            return placement
        damaged = damaged or placement
    return damaged


def _hearing(track: Track, stretches: Sequence[Stretch], snr_db: float, faults: list[str]) -> Hearing:
    main = max(stretches, key=lambda stretch: sum(a.cell.marker is not None for a in stretch.piece.anchors))
    bands_db = main.response.bands_db
    level_db = float(10 * np.log10(np.average(10 ** (bands_db / 10), weights=np.diff(RESPONSE_EDGES_HZ))))
    if len(faults) > MAX_LISTED_FAULTS:
        faults = [*faults[:MAX_LISTED_FAULTS], f"and {len(faults) - MAX_LISTED_FAULTS} more"]
    return Hearing(
        take=main.piece.take.name,
        offset_s=stretches[0].clock.offset_s,
        drift_ppm=main.clock.drift * 1e6,
        polarity=main.response.polarity,
        snr_db=snr_db,
        clipped_share=track.clipped_share(
            stretches[0].piece.anchors[0].at_s, stretches[-1].piece.anchors[-1].at_s
        ),
        bandwidth_hz=levels.bandwidth_hz(track, main),
        level_db=level_db,
        response_db=(bands_db - level_db).tolist(),
        uncertainty_db=main.response.uncertainty_db,
        faults=faults,
    )
