"""Dropouts that shift nothing: samples replaced by silence, perhaps smeared by a codec afterwards.

Quiet is not a fault. Gates and codecs make drops too, but do so all through a take and only below some
level. So each habit of the recorder is measured on the take, and a hole is a drop that none explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.align import dsp
from harness.align.drops import LIVE, SIDE, Contour, Drop, Scale, mean_over
from harness.align.dsp import TINY
from harness.align.levels import FRAME_S, Levels
from harness.takes import GUARD_S

DEAD = 1e-7  # the ringing of filters reaches this far into digital silence
UNDER_FLOOR = 1e-4  # where there is a floor, however faint, depth counts this far below it
HABIT_SHARE = 0.25  # what happens this often for each marker is the recorder's habit
LOUD_DB = 3.0  # no gate stays shut at this level
QUIET_DB = -9.0  # any gate may
UNGATED_DB = -20.0  # so may one that the take shows no other sign of
SLAM_MARGIN_DB = 6.0
RUN_DB, RUN_FALLS = 3.0, 3
SHUT_MARGIN_DB = 12.0
FAINT_DB = -35.0  # relative to the recording's loud parts


@dataclass(frozen=True)
class Hole:
    """On the playback's clock."""

    start_s: float
    end_s: float


def find_holes(stretches: Sequence[Levels], rounding_step: float) -> list[list[Hole]]:
    """The holes in each of a take's stretches."""
    scale = _scale(stretches, rounding_step)
    contours = [Contour(levels, scale) for levels in stretches]
    falls = [[*contour.notches(), *contour.cliffs()] for contour in contours]
    absences = [list(contour.absences()) for contour in contours]
    fall_db = max(_slam_db(stretches, falls), _starved_db(stretches, falls, scale))
    absence_db = _shut_db(absences)
    # A loopback, a gate, a codec or rounding may put digital silence in every pause.
    zeros_are_faults = any(len(levels.pauses) for levels in stretches) and (
        scale.floor > max(LIVE, 4 * scale.dead)
        or not _is_habit(sum(len(dsp.runs(levels.zero)) for levels in stretches), stretches)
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
    pauses = np.concatenate([levels.emphasised[levels.pauses].mean(axis=1) for levels in stretches])
    floor = float(np.percentile(pauses, 20)) / marker if len(pauses) else 0.0
    dead = min(DEAD, floor * UNDER_FLOOR) if floor > DEAD else DEAD
    return Scale(marker, floor, dead + rounding_step**2 / marker)


def _is_habit(count: int, stretches: Sequence[Levels]) -> bool:
    return count >= max(2, HABIT_SHARE * sum(len(levels.words) for levels in stretches))


def _slam_db(stretches: Sequence[Levels], falls: Sequence[Sequence[Drop]]) -> float:
    """The highest level from which a gate slams shut. One that does so does it after most markers."""
    after_markers = []
    for levels, some in zip(stretches, falls, strict=True):
        firsts = np.array([drop.first for drop in some], int)
        for word in levels.words.tolist():
            following = np.flatnonzero((firsts > word) & (firsts < word + GUARD_S / FRAME_S))
            after_markers += [some[index].level_db for index in following[:1]]
    if not _is_habit(len(after_markers), stretches):
        return -np.inf
    # After speech it may shut from higher. Its levels then run on without a break, where holes stand apart.
    highest_db = float(np.percentile(after_markers, 90))
    levels_db = np.array([drop.level_db for some in falls for drop in some])
    while np.sum((levels_db > highest_db) & (levels_db <= highest_db + RUN_DB)) >= RUN_FALLS:
        highest_db += RUN_DB
    return min(highest_db + SLAM_MARGIN_DB, LOUD_DB)


def _starved_db(stretches: Sequence[Levels], falls: Sequence[Sequence[Drop]], scale: Scale) -> float:
    """The highest level that a codec keeps dropping for want of bits, as after a gate's fade."""
    loud = max(float(np.percentile(levels.emphasised[::4], 95)) for levels in stretches)
    faint_db = 10 * np.log10(loud / scale.marker + TINY) + FAINT_DB
    faint = sum(drop.level_db <= faint_db for some in falls for drop in some)
    return faint_db if _is_habit(faint, stretches) else -np.inf


def _shut_db(absences: Sequence[Sequence[Drop]]) -> float:
    """The highest level at which a gate may stay shut, going by the sounds that it often stays shut for."""
    levels_db = sorted((drop.level_db for some in absences for drop in some), reverse=True)
    if len(levels_db) < 3:
        return UNGATED_DB
    return min(max(levels_db[max(2, len(levels_db) // 4)] + SHUT_MARGIN_DB, QUIET_DB), LOUD_DB)
