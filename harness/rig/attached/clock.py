"""A stream's frames counted against the computer's clock, which shows its true rate and what it lost.

PortAudio never reports a lost buffer under WASAPI, nor for an input under DirectSound, and a sound server can
lose audio that PortAudio never hears of. Lost audio makes every later callback late by its length, while a
busy computer makes callbacks late only until they have caught up. So the *floor* of the lateness, its least
value in each second, steps up at a loss and slopes if the rate is not the stated one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness.rig.attached.worker import BLOCK_FRAMES

CATCH_UP_S = 3
"""A step in the floor is a loss if it lasts this many seconds."""
JITTER_S = 0.03

Tick = tuple[int, float]
"""The frames that a stream had passed at one of its callbacks, and the computer's time then, in seconds."""


@dataclass(frozen=True)
class Count:
    lost_s: float = 0.0
    """The sum of its losses. One that is shorter than a block or two cannot be seen."""
    sample_rate: float | None = None
    """Frames a second between the losses. None if the stream was too short to tell."""


def count(ticks: Sequence[Tick], sample_rate: int) -> Count:
    frames, times_s = np.reshape(ticks, (-1, 2)).T
    seconds, starts = np.unique(frames // sample_rate, return_index=True)
    if len(seconds) < 2 * CATCH_UP_S + 1:
        return Count()
    # The first second is left out, since a device fills its buffers and wakes up in it.
    floor_s = np.minimum.reduceat(times_s - frames / sample_rate, starts)[1:]
    seconds = seconds[1:]
    slope = np.median(np.diff(floor_s) / np.diff(seconds))
    lasting_s = sliding_window_view(floor_s - slope * seconds, CATCH_UP_S).min(axis=1)
    # A sound server may hold audio back for longer still, and then deliver it all.
    steps_s = np.diff(lasting_s)
    least_s = BLOCK_FRAMES / sample_rate + JITTER_S
    lost_s = float(steps_s[np.abs(steps_s) > least_s].sum())
    slope += (steps_s.sum() - lost_s) / (seconds[-CATCH_UP_S] - seconds[0])
    return Count(lost_s if lost_s > least_s else 0.0, float(sample_rate / (1 + slope)))
