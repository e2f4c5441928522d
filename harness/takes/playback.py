"""Takes: frozen playbacks of clips between coded markers, each with its playlist.

    lead-in markers | marker, guard, clip, tail | marker, guard, clip, tail | ... | closing markers, silence

The gap before each marker varies with the take's code, so no stretch of a take fits at another place.
"""

import errno
import json
import math
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile

from harness.errors import InputError
from harness.io.audio import Audio, Samples, to_db, to_gain, to_samples
from harness.io.storage import check_format, key_of, seed_of, write_text
from harness.io.tables import read_csv, write_csv
from harness.takes import markers

FORMAT = 1
MIN_SAMPLE_RATE = 16000
LEAD_IN_MARKERS = 7  # over 2 s, which a sleeping soundbar may swallow
CLOSING_MARKERS = 2
SPACING_S = 0.1  # between markers that have no clip between them
GUARD_S = 0.4  # after a marker, for its reverberation to die before the clip
GAP_S = 0.05  # after a clip and its tail
MAX_JITTER_S = 0.03
TRAILING_S = 0.5  # players drop the last fraction of a second
MIN_MARKER_DB = -40.0  # before the gain: a take of silent clips must still be found
MAX_MARKER_DB = -12.0  # after the gain: leaves room for the markers' crest factor
PLAYLIST_COLUMNS = ("clip_id", "source", "start_s", "duration_s")


@dataclass(frozen=True)
class Source:
    """A clip to be played. `source` says where it came from, for people who read the playlist."""

    clip_id: str
    source: str
    duration_s: float
    load: Callable[[], Audio]
    origin: str = ""
    """Stands for the clip in the take's code, if the id is a hash that would change with rounding."""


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


def write_takes(
    folder: Path,
    sources: Sequence[Source],
    *,
    condition: str,
    sample_rate: int,
    gain_db: float,
    tail_s: float = 0.0,
    salt: str = "",
    marker_db: float | None = None,
    max_duration_s: float = 600,
) -> list[Take]:
    """Add takes to `folder` that play `sources` in order. Each is written whole, and never changed.

    `gain_db` applies to every clip, and `tail_s` is the pause kept after each for the room's decay.
    `salt` goes into the takes' codes. `marker_db` is the markers' RMS level in the playback file, and by
    default follows the level of `sources`.
    """
    if sample_rate < MIN_SAMPLE_RATE:
        raise ValueError(f"a take needs a rate of at least {MIN_SAMPLE_RATE} Hz, not {sample_rate}")
    by_duration = _split([source.duration_s for source in sources], tail_s, max_duration_s)
    if marker_db is None:
        clips = (source.load().resampled(sample_rate).samples for source in sources)
        marker_db = marker_level_db(clips, sample_rate) + gain_db
    marker_db = min(marker_db, MAX_MARKER_DB)
    takes: list[Take] = []
    for number, part in enumerate(by_duration, start=max(_numbered(folder), default=0) + 1):
        playlist = sources[part]
        origins = [source.origin or source.clip_id for source in playlist]
        code = key_of(salt, number, condition, sample_rate, gain_db, tail_s, origins)
        partial, final = folder / f".{uuid.uuid4().hex[:12]}", folder / f"take-{number:03d}"
        partial.mkdir(parents=True)
        try:
            _write_take(partial, playlist, code, condition, sample_rate, gain_db, tail_s, marker_db)
            partial.rename(final)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        takes.append(_load_take(final))
    return takes


def load_takes(folder: Path) -> list[Take]:
    """Every take under `folder`, in the order of writing."""
    return [_load_take(path) for _, path in sorted(_numbered(folder).items())]


def estimate_duration_s(
    durations_s: Iterable[float], tail_s: float = 0.0, max_duration_s: float = 600
) -> float:
    """The playing time of the takes that would hold these clips."""
    durations_s = list(durations_s)
    takes = len(list(_split(durations_s, tail_s, max_duration_s)))
    return takes * _frame_s() + sum(_slot_s(duration_s, tail_s) for duration_s in durations_s)


@contextmanager
def writing_wav(path: Path, sample_rate: int) -> Iterator[soundfile.SoundFile]:
    """A playback or a recording of one, written in parts. A full disk raises `OSError`."""
    try:
        with soundfile.SoundFile(path, "w", sample_rate, 1, "FLOAT") as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise OSError(errno.EIO, "Writing failed, perhaps on a full disk", str(path)) from error


@contextmanager
def reading_playback(path: Path) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path} cannot be read, and its take cannot be simulated or aligned without it. "
            "Restore it, or start a new run with --out."
        ) from error


def _slot_s(duration_s: float, tail_s: float, jitter_s: float = MAX_JITTER_S / 2) -> float:
    return jitter_s + markers.MARKER_S + GUARD_S + duration_s + tail_s + GAP_S


def _frame_s(jitter_s: float = MAX_JITTER_S / 2) -> float:
    """The time that a take spends before its first slot and after its last."""
    return (LEAD_IN_MARKERS + CLOSING_MARKERS) * (jitter_s + markers.MARKER_S + SPACING_S) + TRAILING_S


def _split(durations_s: Sequence[float], tail_s: float, max_duration_s: float) -> Iterator[slice]:
    """Fill each take up to the limit. A clip that is longer than the limit has a take to itself."""
    first, used_s = 0, 0.0
    for index, duration_s in enumerate(durations_s):
        slot_s = _slot_s(duration_s, tail_s, MAX_JITTER_S)
        if index > first and _frame_s(MAX_JITTER_S) + used_s + slot_s > max_duration_s:
            yield slice(first, index)
            first, used_s = index, 0.0
        used_s += slot_s
    if durations_s:
        yield slice(first, len(durations_s))


def _numbered(folder: Path) -> dict[int, Path]:
    numbers = {path.name.removeprefix("take-"): path for path in folder.glob("take-*")}
    return {int(number): path for number, path in numbers.items() if number.isdecimal()}


def _load_take(folder: Path) -> Take:
    path = folder / "take.json"
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        check_format(path, stored.pop("format"), FORMAT)
        return Take(folder, **stored | {"marker_starts_s": tuple(stored["marker_starts_s"])})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Restore the take's folder, or start a new run with --out."
        ) from error


def _write_take(
    folder: Path,
    sources: Sequence[Source],
    code: str,
    condition: str,
    sample_rate: int,
    gain_db: float,
    tail_s: float,
    marker_db: float,
) -> None:
    path = folder / "playback.wav"
    slots: list[Slot] = []
    marker_starts: list[int] = []
    with writing_wav(path, sample_rate) as playback:

        def pause(seconds: float) -> None:
            playback.write(np.zeros(to_samples(seconds, sample_rate), np.float32))

        def mark(then_s: float) -> None:
            pause(seed_of(code, len(marker_starts)) % 1000 / 1000 * MAX_JITTER_S)
            samples = markers.marker(code, len(marker_starts), sample_rate) * to_gain(marker_db)
            marker_starts.append(playback.tell())
            playback.write(
                np.pad(samples, (0, to_samples(markers.MARKER_S + then_s, sample_rate) - len(samples)))
            )

        for _ in range(LEAD_IN_MARKERS):
            mark(SPACING_S)
        for source in sources:
            mark(GUARD_S)
            audio = source.load()
            samples = _at_gain(audio.resampled(sample_rate).samples, gain_db, source)
            slots.append(Slot(source.clip_id, source.source, playback.tell() / sample_rate, audio.duration_s))
            playback.write(samples)
            pause(tail_s + GAP_S)
        for _ in range(CLOSING_MARKERS):
            mark(SPACING_S)
        pause(TRAILING_S)
        duration_s = playback.tell() / sample_rate
    with path.open("r+b") as file:
        os.fsync(file.fileno())

    write_csv(folder / "playlist.csv", PLAYLIST_COLUMNS, map(vars, slots))
    stored = {
        "format": FORMAT,
        "condition": condition,
        "sample_rate": sample_rate,
        "gain_db": gain_db,
        "tail_s": tail_s,
        "duration_s": duration_s,
        "code": code,
        "marker_db": marker_db,
        "marker_starts_s": [start / sample_rate for start in marker_starts],
    }
    write_text(folder / "take.json", json.dumps(stored), durable=True)


def _at_gain(samples: Samples, gain_db: float, source: Source) -> Samples:
    peak_db = to_db(float(np.abs(samples).max(initial=0)))
    if peak_db + gain_db > 1e-6:
        raise InputError(
            f"{source.source} would clip: it peaks at {peak_db:+.1f} dB and the playback gain is "
            f"{gain_db:+.1f} dB. Lower the gain by at least {math.ceil(10 * (peak_db + gain_db)) / 10} dB."
        )
    return samples * to_gain(gain_db)


def marker_level_db(clips: Iterable[Samples], sample_rate: int) -> float:
    """A marker level no louder than these clips, so that gain control does not turn the clips down.

    It is the level of all clips together, or that of a typical clip's loudest part if this is lower.
    """
    window = to_samples(markers.MARKER_S, sample_rate)
    energy, length, loudest = 0.0, 0, []
    for samples in clips:
        energies = np.add.reduceat(np.square(samples), np.arange(0, len(samples), window))
        energy += float(energies.sum())
        length += len(samples)
        loudest.append(float(energies.max()) / min(window, len(samples)))
    power = min(energy / length, float(np.median(loudest))) if length else 0.0
    return round(max(to_db(math.sqrt(power)), MIN_MARKER_DB), 1)
