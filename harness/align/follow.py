"""Following a take through a recording, cell by cell, in both directions from a decoded marker.

A *piece* is a part of a take that lies in the recording without a jump in time. A cell that is found where
the piece predicts it becomes an *anchor*. Speech can be an anchor too, so a piece continues where the markers
are lost to noise or to noise suppression.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.align import dsp
from harness.align.dsp import RATE
from harness.align.match import Match, Matcher
from harness.align.reference import Cell, TakeSignal
from harness.align.scan import Track
from harness.align.search import DecodedMarker, MarkerReader, Syncs, Template
from harness.takes import Take, markers

NARROW_S = 0.04
WIDE_S = 2.5
TOLERANCE_S = 0.0003
STALE_S = 0.002  # a cell that was matched in advance is matched again if its prediction moves this far
MAX_AHEAD = 48
MAX_DRIFT = 1000e-6
# A match's z is its correlation peak in standard deviations. Speech and reverberation reach 5 by chance.
TRACE_Z, ANCHOR_Z, CERTAIN_Z = 3.5, 5.5, 10.0
MAX_MISSES = 10
# By chance, another take's marker reaches `SURE_AGREEMENT` once in 10^12 tries and `MIN_AGREEMENT` in 10^5.
SURE_AGREEMENT, MIN_AGREEMENT = 0.7, 0.45
ANCHORS_WHEN_UNSURE = 4
SEARCH_WINDOW_S = 60


@dataclass(frozen=True)
class Anchor:
    cell: Cell
    at_s: float
    """Where the cell's middle lies in the recording."""

    @property
    def offset_s(self) -> float:
        return self.at_s - self.cell.middle_s


@dataclass(eq=False)
class Piece:
    take: Take
    template: Template
    anchors: list[Anchor]
    unheard: list[Cell] = field(default_factory=list)
    """Loud cells that were not found at all where the piece predicted them."""

    @property
    def words(self) -> list[Anchor]:
        """The anchors that are markers' words, as opposed to speech."""
        return [anchor for anchor in self.anchors if anchor.cell.is_marker]


@dataclass(frozen=True)
class Seed:
    """A cell, by its number, that probably lies near `near_s`. A piece is grown from it."""

    take: Take
    template: Template
    cell: int
    near_s: float
    sure: bool


def find_pieces(
    track: Track, syncs: Syncs, takes: Sequence[Take], reference: Callable[[Take], TakeSignal]
) -> list[Piece]:
    """Every piece of any take in the track, in the order of the recording."""
    if not takes:
        return []
    follower = _Follower(track, reference)
    reader = MarkerReader(track, syncs, takes)
    doubtful: deque[DecodedMarker] = deque(maxlen=100)
    # Try the clearest markers first, but one window at a time, so that each take's playback is read once.
    for sync in np.lexsort((-syncs.score, syncs.at // dsp.samples(SEARCH_WINDOW_S))).tolist():
        if follower.covered(syncs.at[sync] / RATE, markers.MARKER_S):
            continue
        template, decoded = reader.read(sync)
        if decoded.agreement < MIN_AGREEMENT:
            continue
        take, sure = decoded.take, decoded.agreement >= SURE_AGREEMENT
        known = dict.fromkeys(piece.template for piece in follower.pieces if piece.take is take)
        if not sure and not known and not any(map(decoded.fits, doubtful)):
            doubtful.append(decoded)
            continue
        # Pieces with the same template share a time reference, so their markers can be averaged together.
        template = next((other for other in known if other.resembles(template)), template)
        cell = reference(take).marker_cells[decoded.index]
        follower.grow(Seed(take, template, cell, decoded.at_s + markers.SYNC_S + markers.WORD_S / 2, sure))
    return sorted(follower.pieces, key=lambda piece: piece.anchors[0].at_s)


class _Line:
    """A least-squares line through a piece's anchors. Old ones weigh less, since drift can change."""

    MEMORY = 0.98

    def __init__(self, first: Anchor) -> None:
        self.origin_s, self.offset_s = first.cell.middle_s, first.offset_s
        self.sums = [0.0] * 5
        self.add(first)

    def add(self, anchor: Anchor) -> None:
        x, y = anchor.cell.middle_s - self.origin_s, anchor.offset_s - self.offset_s
        terms = zip(self.sums, (1, x, y, x * x, x * y), strict=True)
        self.sums = [self.MEMORY * total + term for total, term in terms]

    def predict(self, playback_s: float) -> tuple[float, float]:
        """The predicted time in the recording, and the tolerance around it."""
        count, x, y, xx, xy = self.sums
        spread = xx - x * x / count + (TOLERANCE_S / 2 / MAX_DRIFT) ** 2
        distance_s = playback_s - self.origin_s - x / count
        at_s = playback_s + self.offset_s + y / count + (xy - x * y / count) / spread * distance_s
        return at_s, min(TOLERANCE_S * (1 + abs(distance_s) / 2 / spread**0.5), 0.75 * NARROW_S)


class _Follower:
    def __init__(self, track: Track, reference: Callable[[Take], TakeSignal]) -> None:
        self.track, self.reference = track, reference
        self.pieces: list[Piece] = []
        self.matcher = Matcher(track)

    def covered(self, at_s: float, margin_s: float) -> bool:
        spans_s = ((piece.anchors[0].at_s, piece.anchors[-1].at_s) for piece in self.pieces)
        return any(first_s - margin_s <= at_s <= last_s + margin_s for first_s, last_s in spans_s)

    def grow(self, first: Seed) -> None:
        """Add the piece that contains a seed, and the pieces that continue after the jumps at its ends."""
        seeds = [first]
        while seeds:
            seed = seeds.pop()
            reference = self.reference(seed.take)
            cell = reference.cells[seed.cell]
            match = self._match(reference, seed.template, cell, seed.near_s, NARROW_S)
            if match.z < ANCHOR_Z or self.covered(match.at_s, 0.01):
                continue
            piece = Piece(seed.take, seed.template, [Anchor(cell, match.at_s)])
            line = _Line(piece.anchors[0])
            beyond = [*self._walk(piece, line, range(seed.cell + 1, len(reference.cells)))]
            line = _Line(piece.anchors[-1])
            for anchor in reversed(piece.anchors[:-1]):
                line.add(anchor)
            beyond += self._walk(piece, line, range(seed.cell - 1, -1, -1))
            if seed.sure or len(piece.anchors) >= ANCHORS_WHEN_UNSURE:
                piece.anchors.sort(key=lambda anchor: anchor.at_s)
                self.pieces.append(piece)
                seeds += beyond

    def _walk(self, piece: Piece, line: _Line, numbers: range) -> Iterator[Seed]:
        """Add anchors until the piece ends. If a cell is found at another time, yield it as a new seed."""
        reference = self.reference(piece.take)
        last_s = line.predict(reference.cells[numbers.start - numbers.step].middle_s)[0]
        ends_s = [other.anchors[0 if numbers.step > 0 else -1].at_s for other in self.pieces]
        room_s = [(end_s - last_s) * numbers.step for end_s in (*ends_s, 0.0, self.track.duration_s)]
        limit_s = min((distance_s for distance_s in room_s if distance_s > 0), default=0.0)
        misses = 0
        ahead: dict[Cell, Match] = {}
        for done, number in enumerate(numbers):
            cell = reference.cells[number]
            expected_s, tolerance_s = line.predict(cell.middle_s)
            if abs(expected_s - last_s) > limit_s or misses >= MAX_MISSES:
                return
            if cell not in ahead or abs(ahead[cell].centre_s - expected_s) > STALE_S:
                # The longer a piece has lasted, the further its line can be trusted.
                cells = (
                    reference.cells[each] for each in numbers[done : done + min(1 + 4 * done, MAX_AHEAD)]
                )
                times_s = {each: line.predict(each.middle_s)[0] for each in cells}
                ahead = self.matcher.match(reference, piece.template, times_s, NARROW_S)
            match = ahead[cell]
            if match.z >= ANCHOR_Z and match.distinct and abs(match.at_s - expected_s) <= tolerance_s:
                piece.anchors.append(Anchor(cell, match.at_s))
                line.add(piece.anchors[-1])
                misses = 0
                continue
            misses += cell.is_marker
            if cell.loud and match.z_near(expected_s) < TRACE_Z:
                piece.unheard.append(cell)
                if match.z < CERTAIN_Z:
                    far_s = self._match(reference, piece.template, cell, expected_s, WIDE_S).at_s
                    match = self._match(reference, piece.template, cell, far_s, NARROW_S)
            if match.z >= CERTAIN_Z and match.distinct and abs(match.at_s - expected_s) > 2 * tolerance_s:
                piece.unheard.append(cell)
                yield Seed(piece.take, piece.template, number, match.at_s, sure=False)
                return

    def _match(
        self, reference: TakeSignal, template: Template, cell: Cell, expected_s: float, reach_s: float
    ) -> Match:
        return self.matcher.match(reference, template, {cell: expected_s}, reach_s)[cell]
