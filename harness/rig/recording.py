"""A recording while it is being made: its file, its level, and what every live recorder offers."""

import itertools
import os
import time
import wave
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from harness.errors import Incomplete
from harness.io.audio import Samples, to_db, to_gain

SAMPLE_BYTES = 3
FULL_SCALE = 2 ** (8 * SAMPLE_BYTES - 1)
CLIPPING_DB = -0.1
HOLD_S = 0.6
HISS_DB, HISS_DROP_DB = -70, -40  # a mute button or a pulled cable can leave hiss instead of zeros
MUTED = "it records only silence, so it is muted or the loudspeaker is"

HadSound = Callable[[float], bool]
"""Whether a working recorder must have heard something in the last so many seconds."""


def never(silent_s: float) -> bool:
    return False


@dataclass(frozen=True)
class Reading:
    """A recorder's state. It has a `problem` while no sound arrives, and is `lost` if that is final."""

    recorder: str
    level_db: float
    problem: str | None = None
    lost: bool = False


def listed(problems: Mapping[str, str | None]) -> str:
    """Recorders' problems, each on a new line, for the end of a message."""
    return "".join(f"\n  `{name}`: {problem}." for name, problem in problems.items())


@dataclass(frozen=True)
class Progress:
    """`done_s` of a playback's `total_s` have played, and `then_s` more will follow in later takes."""

    title: str
    done_s: float
    total_s: float
    then_s: float


class PeakMeter:
    """A peak level that is held long enough to be read."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, float]] = deque(maxlen=64)
        self.highest = 0.0
        self._sounded_at = time.monotonic()

    def add(self, peak: float) -> None:
        self._recent.append((time.monotonic(), peak))
        self.highest = max(self.highest, peak)
        if peak > min(to_gain(HISS_DB), self.highest * to_gain(HISS_DROP_DB)):
            self._sounded_at = time.monotonic()

    @property
    def silent_s(self) -> float:
        """For how long it has had only zeros, or only hiss that is far below its earlier level."""
        return time.monotonic() - self._sounded_at

    @property
    def level_db(self) -> float:
        since = time.monotonic() - HOLD_S
        return to_db(max((peak for at, peak in self._recent.copy() if at > since), default=0.0))


class RecordingFile:
    """A mono 24-bit WAV file that is complete after every write, so that it survives `kill -9`.

    It appears with its first samples, as `<stem>.wav` or the next free `<stem>-<n>.wav`.
    """

    def __init__(self, folder: Path, stem: str, sample_rate: int) -> None:
        self.folder, self.stem, self.sample_rate = folder, stem, sample_rate
        self.path: Path | None = None
        self.frames = 0

    def write(self, samples: Samples) -> None:
        if not len(samples):
            return
        whole = np.clip(np.rint(np.nan_to_num(samples) * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
        packed = whole.astype("<i4").view(np.uint8).reshape(-1, 4)[:, :SAMPLE_BYTES]
        try:
            if self.path is None:
                self._create()
            self._wave.writeframes(packed.tobytes())  # which also updates the header
            self._file.flush()
        except OSError as error:
            raise Incomplete(
                f"Cannot write the recording in {self.folder}: {error.strerror}. What was recorded is kept. "
                "If the disk is full, free some space. Then run the same command."
            ) from error
        self.frames += len(samples)

    def close(self) -> None:
        if self.path is None or self._file.closed:
            return
        # On a full disk these fail again, after `write` has said so.
        with suppress(OSError), self._file:
            self._wave.close()
            os.fsync(self._file.fileno())
        if not self.frames:
            self.path.unlink()
            self.path = None

    def _create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            path = self.folder / (f"{self.stem}.wav" if number == 1 else f"{self.stem}-{number}.wav")
            with suppress(FileExistsError):
                self._file: BinaryIO = path.open("xb")
                break
        self._wave = wave.Wave_write(self._file)
        self._wave.setparams((1, SAMPLE_BYTES, self.sample_rate, 0, "NONE", ""))
        self.path = path
