"""A take as the aligner searches for it: its playback at the working rate, divided into cells."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from harness.acoustics.stream import resampled
from harness.align import dsp
from harness.align.attacker import AttackersEdges
from harness.io.audio import to_gain
from harness.takes import Take, markers
from harness.takes.playback import channel_blocks

MAX_CELL_S = 0.5


@dataclass(frozen=True)
class Cell:
    """A stretch of the playback that is located as a whole: a marker's word, or part of a clip."""

    start_s: float
    end_s: float
    is_marker: bool
    loud: bool
    """Whether it is as loud as a marker. If so, not finding it is evidence of a fault."""

    @property
    def middle_s(self) -> float:
        return (self.start_s + self.end_s) / 2


class TakeSignal:
    def __init__(self, take: Take) -> None:
        self.take = take
        blocks = channel_blocks(take.playback, 1 << 17)
        self.audio = np.concatenate(list(resampled(blocks, take.sample_rate, dsp.RATE, quality="MQ")))
        self.attackers_edges = AttackersEdges(take)
        cells = [
            Cell(start_s + markers.SYNC_S, start_s + markers.MARKER_S, is_marker=True, loud=True)
            for start_s in take.marker_starts_s
        ]
        word_energy = to_gain(take.marker_db) ** 2 * dsp.samples(markers.WORD_S)
        for slot in take.slots:
            count = math.ceil(slot.duration_s / MAX_CELL_S)
            edges_s = [slot.start_s + slot.duration_s * step / count for step in range(count + 1)]
            for start_s, end_s in pairwise(edges_s):
                emphasised = dsp.emphasised(self.audio[dsp.samples(start_s) : dsp.samples(end_s)])
                if (energy := float(emphasised @ emphasised)) > 1e-6 * word_energy:
                    cells.append(Cell(start_s, end_s, is_marker=False, loud=energy > word_energy))
        self.cells = sorted(cells, key=lambda cell: cell.start_s)
        self.marker_cells = [number for number, cell in enumerate(self.cells) if cell.is_marker]
