"""The aligner's entry point."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.align import dsp
from harness.align.follow import find_pieces
from harness.align.judge import judge
from harness.align.reference import TakeSignal
from harness.align.result import Alignment
from harness.align.scan import Track, scan
from harness.align.search import MIN_SYNC_SCORE, Syncs, find_syncs
from harness.io.audio import to_db
from harness.takes import Take
from harness.takes.markers import MARKER_S
from harness.takes.playback import GAP_S

NEAR_TIE_DB = 3.0
CLIPPING_PENALTY_DB = 100.0  # multiplied by the square root of the clipped share, so 1% costs 10 dB


def align(recording: Path, takes: Sequence[Take], *, channel: int | None = None) -> Alignment:
    """Find the `takes` and their clips in `recording`, which may be any audio or video file.

    Only the sound is used, never the file's name or date. `channel` counts from 1. Without it, the channel
    with the clearest markers is used.
    """
    reference = functools.lru_cache(2)(TakeSignal)
    with scan(recording, channel) as tracks:
        syncs = {number: find_syncs(track) for number, track in tracks.items()}
        ranked = _ranked(tracks, syncs)
        found = ((number, find_pieces(tracks[number], syncs[number], takes, reference)) for number in ranked)
        chosen, pieces = next(((number, pieces) for number, pieces in found if pieces), (ranked[0], []))
        track = tracks[chosen]
        judged = [
            judge(track, reference(take), [piece for piece in pieces if piece.take is take])
            for take in dict.fromkeys(piece.take for piece in pieces)
        ]
    placements = [placement for _, some in judged for placement in some]
    return Alignment(
        placements=sorted(placements, key=lambda placement: placement.start_s),
        takes=[found for found, _ in judged],
        duration_s=track.duration_s,
        sample_rate=track.sample_rate,
        channel=chosen,
    )


def _ranked(tracks: dict[int, Track], syncs: dict[int, Syncs]) -> list[int]:
    """The channels from best to worst, by the markers' level over the noise, less a penalty for clipping.

    In a near tie the lower channel wins, so that all files of a stereo recorder use the same microphone.
    """
    clarity = {number: float(np.log(syncs[number].score / MIN_SYNC_SCORE).sum()) for number in tracks}
    clear = [number for number in tracks if clarity[number] > 0.3 * max(clarity.values())]
    if len(clear) > 1:
        quality_db = {number: _quality_db(tracks[number], syncs[number]) for number in clear}
        clear.sort(key=lambda number: -min(quality_db[number], max(quality_db.values()) - NEAR_TIE_DB))
    return clear + [number for number in tracks if number not in clear]


def _quality_db(track: Track, syncs: Syncs) -> float:
    gap, marker = dsp.samples(GAP_S), dsp.samples(MARKER_S)
    sampled = syncs.at[:: 1 + len(syncs.at) // 100].tolist()
    spans = [track.audio.read(at - gap, gap + marker) for at in sampled]
    snr_db = np.median([to_db(span[gap:].std()) - to_db(span[: gap // 2].std()) for span in spans])
    return float(snr_db) - CLIPPING_PENALTY_DB * track.clipped_share(0, track.duration_s) ** 0.5
