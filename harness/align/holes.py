"""Finding dropouts that leave the timing unchanged: samples that were replaced by silence.

Noise gates and codecs also cause drops in level, but they do so throughout a take and only below some level.
So that level is estimated from the take, and only a drop from above it counts as a *hole*.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.align import dsp
from harness.align.drops import ROOM_NOISE, SIDE, Contour, Drop, Scale, mean_over
from harness.align.dsp import TINY
from harness.align.levels import FRAME_S, Levels
from harness.takes.playback import GUARD_S

SILENCE = 1e-7  # the level that the ringing of filters leaves in digital silence
UNDER_FLOOR = 1e-4  # with a noise floor, however faint, levels are told apart down to this share of it
LULL_EXPONENT = 1.5
FREQUENT_SHARE = 0.25  # a drop that occurs this often per marker is caused by the recorder's processing
LOUD_DB = 3.0  # no gate stays closed for a sound this loud
QUIET_DB = -9.0  # a gate that the take shows signs of may stay closed for a sound this quiet
UNGATED_DB = -20.0  # a gate may stay closed for a sound this quiet even if the take shows no sign of one
CLOSING_MARGIN_DB = 6.0
RUN_DB, RUN_FALLS = 3.0, 3
CLOSED_MARGIN_DB = 12.0
FAINT_DB = -35.0  # relative to the recording's loud parts


@dataclass(frozen=True)
class Hole:
    """A span of silence, in the playback's time."""

    start_s: float
    end_s: float


def find_holes(stretches: Sequence[Levels], rounding_step: float) -> list[list[Hole]]:
    """The holes in each of a take's `stretches`. `rounding_step` is the recording's smallest sample value."""
    scale = _scale(stretches, rounding_step)
    contours = [Contour(levels, scale) for levels in stretches]
    falls = [[*contour.notches(), *contour.cliffs()] for contour in contours]
    absences = [list(contour.absences()) for contour in contours]
    fall_db = max(_gate_closing_db(stretches, falls), _codec_gaps_db(stretches, falls, scale))
    absence_db = _gate_closed_db(absences)
    # A loopback, a gate, a codec or rounding may put digital silence in every pause.
    zeros_are_faults = any(len(levels.pauses) for levels in stretches) and (
        scale.floor > max(ROOM_NOISE, 4 * scale.silence)
        or not _is_frequent(sum(len(dsp.runs(levels.zero)) for levels in stretches), stretches)
    )

    found = []
    for levels, contour, its_falls, its_absences in zip(stretches, contours, falls, absences, strict=True):
        silent = np.zeros_like(levels.zero)
        for drop in [
            *(drop for drop in its_falls if drop.level_db > fall_db),
            *(drop for drop in its_absences if drop.level_db > absence_db),
            *(contour.zeros() if zeros_are_faults else ()),
        ]:
            silent[drop.first : drop.stop] = True
        spans_s = levels.playback_s[dsp.runs(silent) - (0, 1)] + (-FRAME_S / 2, FRAME_S / 2)
        found.append([Hole(*span_s) for span_s in spans_s.tolist()])
    return found


def _scale(stretches: Sequence[Levels], rounding_step: float) -> Scale:
    words = np.concatenate([mean_over(levels.predicted, SIDE)[levels.words] for levels in stretches])
    marker = float(np.median(words)) + TINY
    pauses = np.concatenate([levels.emphasised[levels.pauses].mean(axis=1) for levels in stretches]) / marker
    floor, busy = np.percentile(pauses, (20, 80)).tolist() if len(pauses) else (0.0, 0.0)
    # Steady noise dips to a quarter of its mean. The more the pauses differ, the deeper their lulls are.
    lull = floor / 4 * (floor / (busy + TINY)) ** LULL_EXPONENT
    silence = min(SILENCE, floor * UNDER_FLOOR) if floor > SILENCE else SILENCE
    return Scale(marker, floor, lull, silence + rounding_step**2 / marker)


def _is_frequent(count: int, stretches: Sequence[Levels]) -> bool:
    return count >= max(2, FREQUENT_SHARE * sum(len(levels.words) for levels in stretches))


def _gate_closing_db(stretches: Sequence[Levels], falls: Sequence[Sequence[Drop]]) -> float:
    """The highest level from which a gate closes abruptly. Such a gate shows itself after most markers."""
    after_markers = []
    for levels, some in zip(stretches, falls, strict=True):
        firsts = np.array([drop.first for drop in some], int)
        for word in levels.words.tolist():
            following = np.flatnonzero((firsts > word) & (firsts < word + GUARD_S / FRAME_S))
            after_markers += [some[index].level_db for index in following[:1]]
    if not _is_frequent(len(after_markers), stretches):
        return -np.inf
    # The gate may close from a higher level after speech than after a marker. Such falls come at closely
    # spaced levels, while a real hole is an outlier. So raise the limit while several falls lie just above.
    highest_db = float(np.percentile(after_markers, 90))
    levels_db = np.array([drop.level_db for some in falls for drop in some])
    while np.sum((levels_db > highest_db) & (levels_db <= highest_db + RUN_DB)) >= RUN_FALLS:
        highest_db += RUN_DB
    return min(highest_db + CLOSING_MARGIN_DB, LOUD_DB)


def _codec_gaps_db(stretches: Sequence[Levels], falls: Sequence[Sequence[Drop]], scale: Scale) -> float:
    """The level below which a codec drops sound for lack of bits, if it does so often in this take."""
    loud = max(float(np.percentile(levels.emphasised[::4], 95)) for levels in stretches)
    faint_db = 10 * np.log10(loud / scale.marker + TINY) + FAINT_DB
    faint = sum(drop.level_db <= faint_db for some in falls for drop in some)
    return faint_db if _is_frequent(faint, stretches) else -np.inf


def _gate_closed_db(absences: Sequence[Sequence[Drop]]) -> float:
    """The highest level at which a gate may stay closed, estimated from the sounds that are often missing."""
    levels_db = sorted((drop.level_db for some in absences for drop in some), reverse=True)
    if len(levels_db) < 3:
        return UNGATED_DB
    return min(max(levels_db[max(2, len(levels_db) // 4)] + CLOSED_MARGIN_DB, QUIET_DB), LOUD_DB)
