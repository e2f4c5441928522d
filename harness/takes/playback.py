"""Takes: playback files that hold clips between coded markers, each with its playlist.

    lead-in markers | marker, guard, clip, tail | marker, guard, clip, tail | ... | closing markers, silence

The gap before each marker depends on the take's code, so no part of a take can be mistaken for another.
A take with sounds for the attacker's loudspeaker has a second channel, which holds those and, if the
take is for a real room, a pilot among the lead-in markers and another among the closing ones.
"""

import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile

from harness.errors import InputError
from harness.io.audio import Samples
from harness.io.storage import check_format
from harness.io.tables import read_csv
from harness.takes.pauses import NO_PAUSES, Pauses

FORMAT = 1
MIN_SAMPLE_RATE = 16000
LEAD_IN_MARKERS = 7  # they last over 2 s, which a sleeping soundbar may take to wake up
CLOSING_MARKERS = 2
SPACING_S = 0.1  # between markers that have no clip between them
GUARD_S = 0.4  # after a marker, for its reverberation to die before the clip
GAP_S = 0.05  # after a clip and its tail
MAX_JITTER_S = 0.03
TRAILING_S = 0.5  # players drop the last fraction of a second
MAX_MARKER_DB = -12.0  # after the gain: leaves room for the markers' crest factor
TALKER, ATTACKER = 0, 1  # the channels of a playback
PLAYLIST_COLUMNS = ("clip_id", "source", "start_s", "duration_s")


@dataclass(frozen=True)
class Slot:
    """Where a clip lies in a take's playback."""

    clip_id: str
    source: str
    start_s: float
    duration_s: float


@dataclass(frozen=True)
class Take:
    folder: Path
    condition: str
    sample_rate: int
    gain_db: float
    tail_s: float
    duration_s: float
    code: str
    marker_db: float
    """The markers' RMS level in the playback file."""
    marker_starts_s: tuple[float, ...]
    simulation_only: bool = False
    """Its code does not identify its exact audio, so no real recording may be matched to it."""
    pauses: Pauses = NO_PAUSES
    attackers_clips: frozenset[str] = frozenset()
    """The clips of which the attacker's loudspeaker plays a part."""
    pilot_starts_s: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def playback(self) -> Path:
        return self.folder / "playback.wav"

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(
            Slot(row["clip_id"], row["source"], float(row["start_s"]), float(row["duration_s"]))
            for row in read_csv(self.folder / "playlist.csv")
        )

    @cached_property
    def clip_ids(self) -> frozenset[str]:
        return frozenset(slot.clip_id for slot in self.slots)

    def heard_s(self, slot: Slot) -> tuple[float, float]:
        """The part of the playback that must be whole for a clip to count."""
        end_s = slot.start_s + slot.duration_s + self.tail_s
        return slot.start_s - self.pauses.before_s, end_s + self.pauses.after_s


def load_takes(folder: Path) -> list[Take]:
    """Every take under `folder`, in the order of writing."""
    return [load_take(path) for _, path in sorted(numbered_takes(folder).items())]


@contextmanager
def writing_wav(path: Path, sample_rate: int, channels: int = 1) -> Iterator[soundfile.SoundFile]:
    """Open a WAV file that is written in parts. A full disk raises `OSError`."""
    try:
        with soundfile.SoundFile(path, "w", sample_rate, channels, "FLOAT") as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise OSError(errno.EIO, "Writing failed, perhaps on a full disk", str(path)) from error


@contextmanager
def reading_playback(path: Path) -> Iterator[None]:
    """Turn a failure to read the playback at `path` into an error that says what to do."""
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path} cannot be read, and its take cannot be simulated or aligned without it. "
            "Restore it, or start a new run with --out."
        ) from error


def channel_blocks(path: Path, size: int, channel: int = TALKER) -> Iterator[Samples]:
    """One channel of a playback, in blocks of `size` samples."""
    with reading_playback(path), soundfile.SoundFile(path) as file:
        while len(block := file.read(size, "float32", always_2d=True)):
            yield np.ascontiguousarray(block[:, channel])


def numbered_takes(folder: Path) -> dict[int, Path]:
    numbers = {path.name.removeprefix("take-"): path for path in folder.glob("take-*")}
    return {int(number): path for number, path in numbers.items() if number.isdecimal()}


def load_take(folder: Path) -> Take:
    path = folder / "take.json"
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        check_format(path, stored.pop("format"), FORMAT)
        typed = {
            "marker_starts_s": tuple(stored["marker_starts_s"]),
            "pauses": Pauses(*stored.get("pauses", ())),
            "attackers_clips": frozenset(stored.get("attackers_clips", ())),
            "pilot_starts_s": tuple(stored.get("pilot_starts_s", ())),
        }
        return Take(folder, **stored | typed)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Restore the take's folder, or start a new run with --out."
        ) from error
