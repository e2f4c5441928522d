"""Transport faults: which part of the playback each one spoils, and how it is described to the user."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.align import reach
from harness.align.holes import Hole
from harness.align.scan import Track
from harness.align.stretch import Stretch

REPLAY_S = 5.0  # a longer jump backwards means that someone played the take again
EDGE_S = 0.008
MAX_UNPROVEN_S = 2.0  # a shorter gap at either end of a recording is just a clip whose marker was cut off


@dataclass(frozen=True)
class TransportFault:
    """The fields are playback times. The text gives recording times, since users look in the recording."""

    start_s: float
    end_s: float
    text: str


def within(track: Track, stretch: Stretch, holes: Sequence[Hole]) -> list[TransportFault]:
    """The faults inside a stretch, which are those that did not shift its timing."""
    found = list(_unheard(track, stretch))
    for hole in holes:
        # Silence at the very edge belongs to the jump that ends the stretch, and is reported there.
        if hole.end_s > stretch.start_s + EDGE_S and hole.start_s < stretch.end_s - EDGE_S:
            length, at_s = _length(hole.end_s - hole.start_s), stretch.clock.to_recording(hole.start_s)
            found.append(
                TransportFault(hole.start_s, hole.end_s, f"{length} of silence at {_time(track, at_s)} s")
            )
    return sorted(found, key=lambda fault: fault.start_s)


def between(track: Track, before: Stretch, after: Stretch) -> TransportFault | None:
    """The fault that separates two stretches, or None if one simply continues the other."""
    jump_s = reach.jump_s(before, after)
    if abs(jump_s) < reach.CONTINUOUS_S:
        has_gap = before.end_s < after.start_s
        return _not_heard(track, before, before.end_s, after.start_s) if has_gap else None
    first_s, last_s = before.clock.to_recording(before.end_s), after.clock.to_recording(after.start_s)
    if after.start_s < before.end_s - REPLAY_S:
        text = f"the take is played again from {_time(track, last_s)} s"
    else:
        at_s = (first_s + last_s - max(jump_s, 0)) / 2
        text = f"{_length(abs(jump_s))} {'inserted' if jump_s > 0 else 'lost'} near {_time(track, at_s)} s"
    return TransportFault(before.end_s, after.start_s, text)


def at_start(track: Track, first: Stretch) -> TransportFault | None:
    """A fault for the clips that were played while the recorder ran, but before anything was found."""
    start_s = max(first.clock.to_playback(0.0), first.piece.take.slots[0].start_s)
    has_gap = first.start_s > start_s + MAX_UNPROVEN_S
    return _not_heard(track, first, start_s, first.start_s) if has_gap else None


def at_end(track: Track, last: Stretch) -> TransportFault | None:
    slot = last.piece.take.slots[-1]
    end_s = min(last.clock.to_playback(track.duration_s), slot.start_s + slot.duration_s)
    return _not_heard(track, last, last.end_s, end_s) if last.end_s < end_s - MAX_UNPROVEN_S else None


def _unheard(track: Track, stretch: Stretch) -> Iterator[TransportFault]:
    """Gaps in which neither markers nor speech were found. Noise or suppression may hide either alone."""
    cells = [anchor.cell for anchor in stretch.piece.anchors]
    starts_s = [cell.start_s for cell in cells]
    kinds: dict[int, set[bool]] = {}
    for cell in stretch.piece.unheard:
        kinds.setdefault(bisect(starts_s, cell.start_s), set()).add(cell.is_marker)
    for after, seen in kinds.items():
        if len(seen) == 2 and 0 < after < len(cells):
            yield _not_heard(track, stretch, cells[after - 1].end_s, cells[after].start_s)


def _not_heard(track: Track, stretch: Stretch, start_s: float, end_s: float) -> TransportFault:
    first_s, last_s = map(stretch.clock.to_recording, (start_s, end_s))
    zero = track.zero.read(int(first_s / track.tick_s), max(int((last_s - first_s) / track.tick_s), 1))
    cause = ": digital silence, as from a muted microphone" if zero.mean() > 0.5 else ""
    text = f"the take is not heard from {_time(track, first_s)} to {_time(track, last_s)} s{cause}"
    return TransportFault(start_s, end_s, text)


def _time(track: Track, at_s: float) -> str:
    return f"{at_s * track.rate.speed:.2f}"


def _length(duration_s: float) -> str:
    return f"{1000 * duration_s:.0f} ms" if duration_s < 0.9995 else f"{duration_s:.1f} s"
