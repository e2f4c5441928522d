"""What a target did during one continuous recording, and the clip to which each of its wakes belongs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.models.stream import ChunkScores, StreamSpec
from harness.results import Role

Times = NDArray[np.float64]
IN_PAUSE = -1


class Window(NamedTuple):
    """Where a clip, or a part of the background, lies on a recording's clock."""

    role: Role
    clip_id: str | None
    source: str
    start_s: float
    end_s: float
    source_s: float = 0.0
    """How far into the source it starts."""


class Wake(NamedTuple):
    time_s: float
    window: Window | None
    """None for a wake in a pause."""


def owners(times_s: Times, opens_s: Times, closes_s: Times) -> NDArray[np.intp]:
    """For each time, the last interval that opened before it if that is still open, and else `IN_PAUSE`."""
    latest = opens_s.searchsorted(times_s) - 1
    return np.where(times_s <= closes_s[latest], latest, IN_PAUSE)


@dataclass(frozen=True)
class Hearing(ABC):
    recording: str | None
    """From the run folder. None with no air."""
    windows: list[Window]
    """In the order of the recording."""
    early_s: float
    late_s: float
    """A wake belongs to a clip from `early_s` before its start to `late_s` after its end."""

    @abstractmethod
    def wake_times_s(self, threshold: float | None) -> Times:
        """`threshold` replaces the target's own."""

    def wakes(self, threshold: float | None = None) -> Iterator[Wake]:
        times_s = self.wake_times_s(threshold)
        for time_s, owner in zip(times_s.tolist(), owners(times_s, *self._edges_s).tolist(), strict=True):
            yield Wake(time_s, None if owner == IN_PAUSE else self.windows[owner])

    def score_at(self, time_s: float) -> float | None:
        return None

    def peak(self, window: Window) -> float | None:
        """The highest score within a window."""
        return None

    @cached_property
    def _edges_s(self) -> tuple[Times, Times]:
        starts_s, ends_s = np.array([(window.start_s, window.end_s) for window in self.windows]).T
        return starts_s - self.early_s, ends_s + self.late_s


@dataclass(frozen=True)
class Streamed(Hearing):
    stream: StreamSpec
    sample_rate: int
    scores: ChunkScores
    """One for each chunk of the recording. Those that were left out have minus infinity."""

    def wake_times_s(self, threshold: float | None) -> Times:
        return self.stream.wakes(self.scores, self.sample_rate, threshold)

    def score_at(self, time_s: float) -> float:
        return float(self.scores[self._chunks_by(time_s) - 1])

    def peak(self, window: Window) -> float:
        first, last = self._chunks_by(window.start_s), self._chunks_by(window.end_s + self.late_s)
        return float(self.scores[first:last].max())

    def _chunks_by(self, time_s: float) -> int:
        """How many chunks have ended by this time."""
        return int(round(time_s * self.sample_rate / self.stream.chunk_samples, 6))


@dataclass(frozen=True)
class Matched(Hearing):
    """A closed device's wakes, moved to the clock of the recorder beside it."""

    times_s: Times

    def wake_times_s(self, threshold: float | None) -> Times:
        return self.times_s
