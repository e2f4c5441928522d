"""The aligner's entry point."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.align.follow import Piece, find_pieces
from harness.align.judge import judge
from harness.align.reference import Reference
from harness.align.result import Alignment
from harness.align.scan import Track, scan
from harness.align.search import MIN_SYNC_SCORE, Syncs, find_syncs
from harness.takes import Take


def align(recording: Path, takes: Sequence[Take], *, channel: int | None = None) -> Alignment:
    """Find whatever any audio or video file holds of `takes`, by its sound alone.

    `channel` counts from 1. Without it, the channel with the clearest markers is used.
    """
    reference = functools.lru_cache(2)(Reference)
    with scan(recording, channel) as tracks:
        syncs = {number: find_syncs(track) for number, track in tracks.items()}
        ranked = _ranked(tracks, syncs)
        pieces: list[Piece] = []
        for number in ranked if takes else []:
            if pieces := find_pieces(tracks[number], syncs[number], takes, reference):
                break
        chosen = number if pieces else ranked[0]
        track = tracks[chosen]
        judged = [
            judge(track, reference(take), [piece for piece in pieces if piece.take is take])
            for take in dict.fromkeys(piece.take for piece in pieces)
        ]
    placements = [placement for _, some in judged for placement in some]
    return Alignment(
        placements=sorted(placements, key=lambda placement: placement.start_s),
        hearings=[hearing for hearing, _ in judged],
        duration_s=track.duration_s,
        sample_rate=track.sample_rate,
        channel=chosen,
    )


def _ranked(tracks: dict[int, Track], syncs: dict[int, Syncs]) -> list[int]:
    """Channels by the clarity of their markers.

    The first wins a near tie, so that a stereo recorder keeps to one microphone from file to file.
    """
    clarity = {
        number: float(np.log(syncs[number].score / MIN_SYNC_SCORE).sum())
        * (1 - min(10 * track.clipped_share(0, track.duration_s), 0.5))
        for number, track in tracks.items()
    }
    good = 0.8 * max(clarity.values())
    return sorted(tracks, key=lambda number: -min(clarity[number], good))
