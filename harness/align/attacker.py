"""What the aligner must know of the attacker's loudspeaker, which it otherwise treats as noise.

Takes are located by the talker's channel alone, because the attacker's sound comes by another path. But a
trigger that stops, unlike noise, does so as abruptly as a dropout begins.
"""

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy import ndimage

from harness.acoustics.stream import in_blocks_of, resampled
from harness.align import dsp
from harness.takes import Take
from harness.takes.playback import ATTACKER, channel_blocks

FRAME_S = 0.008
REACH_S = 0.1  # the attacker may be 25 m nearer or further than the talker, and an edge takes time to measure
STEADY_DB = 6.0


class AttackersEdges:
    """The moments of a take at which the attacker's sound may be heard to rise or to fall."""

    def __init__(self, take: Take) -> None:
        self._edges = np.zeros(1, bool)
        if soundfile.info(take.playback).channels > ATTACKER:
            blocks = resampled(
                channel_blocks(take.playback, 1 << 17, ATTACKER), take.sample_rate, dsp.RATE, "MQ"
            )
            size = dsp.samples(FRAME_S)
            power = np.concatenate(
                [
                    np.square(dsp.frames(block, size)).mean(axis=1)
                    for block in in_blocks_of(blocks, 1000 * size)
                ]
            )
            span = 2 * round(REACH_S / FRAME_S) + 1
            most, least = ndimage.maximum_filter1d(power, span), ndimage.minimum_filter1d(power, span)
            self._edges = most > least * 10 ** (STEADY_DB / 10) + 1e-14

    def at(self, playback_s: NDArray[np.float64]) -> NDArray[np.bool_]:
        return self._edges.take((playback_s / FRAME_S).astype(int), mode="clip")
