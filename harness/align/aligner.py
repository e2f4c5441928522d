"""The aligner's entry point."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.align import dsp
from harness.align.follow import MAX_DRIFT, find_pieces
from harness.align.judge import judge
from harness.align.rate import true_rate
from harness.align.reference import TakeSignal
from harness.align.result import Alignment
from harness.align.scan import Rate, Track, scan
from harness.align.search import Syncs, find_syncs
from harness.errors import InputError
from harness.io.audio import sound_tracks, to_db
from harness.takes import Take
from harness.takes.markers import MARKER_S
from harness.takes.playback import GAP_S

EXACT_DRIFT = MAX_DRIFT / 2
"""More drift than this stretches the markers themselves, which biases its measurement by up to 3%."""
NEAR_TIE_DB = 3.0
CLIPPING_PENALTY_DB = 100.0  # multiplied by the square root of the clipped share, so 1% costs 10 dB


def align(recording: Path, takes: Sequence[Take], *, channel: int | None = None) -> Alignment:
    """Find the `takes` and their clips in `recording`, which may be any audio or video file.

    Only the sound is used, never the file's name or date. `channel` counts from 1. Without it, the channel
    with the clearest markers is used. If no clip is found, other sound tracks and sample rates are tried.
    """
    tried: list[Alignment] = []
    unfit: list[InputError] = []
    for sound_track in sound_tracks(recording):
        try:
            tried.append(_align(recording, sound_track, takes, channel))
        except InputError as error:  # as when this track lacks the channel, which another may have
            unfit.append(error)
            continue
        if _is_settled(tried[-1]) or not takes:
            return tried[-1]
    if not tried:
        raise unfit[0]
    again = (_at_true_rate(recording, failed, takes, channel) for failed in tried)
    return max(again, key=lambda alignment: (_whole_clips(alignment), len(alignment.takes)))


def _at_true_rate(
    recording: Path, failed: Alignment, takes: Sequence[Take], channel: int | None
) -> Alignment:
    """Align again at the rate that the markers show, and then at the drift that this lets us measure."""
    again = failed
    if not _whole_clips(again) and (rate := true_rate(recording, failed, takes)):
        again = _align(recording, failed.sound_track, takes, channel, rate)
    if again.takes:
        speed = 1 + float(np.median([take.drift_ppm for take in again.takes])) * 1e-6
        again = _align(recording, failed.sound_track, takes, channel, Rate(again.sample_rate, speed))
    if not again.takes:
        return failed
    if again.sample_rate == failed.sample_rate:
        return again
    fault = f"its header says {failed.sample_rate} Hz, but it was recorded at {again.sample_rate} Hz"
    found = [take.model_copy(update={"faults": [fault, *take.faults]}) for take in again.takes]
    return again.model_copy(update={"takes": found})


def _whole_clips(alignment: Alignment) -> int:
    return sum(placement.status == "ok" for placement in alignment.placements)


def _is_settled(alignment: Alignment) -> bool:
    """Whether the takes were found, at a drift that is small enough to be measured exactly."""
    return _whole_clips(alignment) > 0 and all(
        abs(take.drift_ppm) <= EXACT_DRIFT * 1e6 for take in alignment.takes
    )


def _align(
    recording: Path, sound_track: int, takes: Sequence[Take], channel: int | None, rate: Rate | None = None
) -> Alignment:
    reference = functools.lru_cache(2)(TakeSignal)
    with scan(recording, sound_track, channel, rate) as tracks:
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
        duration_s=track.length / track.rate.nominal,
        sample_rate=track.rate.nominal,
        channel=chosen,
        sound_track=sound_track,
    )


def _ranked(tracks: dict[int, Track], syncs: dict[int, Syncs]) -> list[int]:
    """The channels from best to worst, by the markers' level over the noise, less a penalty for clipping.

    In a near tie the lower channel wins, so that all files of a stereo recorder use the same microphone.
    """
    clarity = {number: syncs[number].clarity for number in tracks}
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
