"""A take as the aligner searches for it: its playback at the working rate, divided into cells."""

import functools
import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from harness.acoustics.stream import resampled
from harness.align import dsp
from harness.io.audio import Samples, to_gain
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

    @property
    def first(self) -> int:
        return dsp.samples(self.start_s)

    @property
    def stop(self) -> int:
        return dsp.samples(self.end_s)


@functools.lru_cache(maxsize=1)
def _working_audio(playback: Path, changed_ns: int | None, sample_rate: int) -> Samples:
    """Recorders of one take share this. `changed_ns` is only part of the cache's key."""
    return np.concatenate(list(resampled(channel_blocks(playback, 1 << 17), sample_rate, dsp.RATE, "MQ")))


class TakeSignal:
    def __init__(self, take: Take) -> None:
        self.take = take
        changed_ns = take.playback.stat().st_mtime_ns if take.playback.exists() else None
        self.audio = _working_audio(take.playback, changed_ns, take.sample_rate)
        cells = [
            Cell(start_s + markers.SYNC_S, start_s + markers.MARKER_S, is_marker=True, loud=True)
            for start_s in take.marker_starts_s
        ]
        word_energy = to_gain(take.marker_db) ** 2 * dsp.samples(markers.WORD_S)
        for slot in take.slots:
            count = math.ceil(slot.duration_s / MAX_CELL_S)
            edges_s = [slot.start_s + slot.duration_s * step / count for step in range(count + 1)]
            for start_s, end_s in pairwise(edges_s):
                part = self.audio[dsp.samples(start_s) : dsp.samples(end_s)]
                emphasised = part[2:] - part[:-2]
                if (energy := float(emphasised @ emphasised)) > 1e-6 * word_energy:
                    cells.append(Cell(start_s, end_s, is_marker=False, loud=energy > word_energy))
        self.cells = sorted(cells, key=lambda cell: cell.start_s)
        self.marker_cells = [number for number, cell in enumerate(self.cells) if cell.is_marker]
