"""Writing takes, in the layout that `playback.py` describes."""

import json
import math
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.io.audio import Audio, Samples, to_db, to_gain, to_samples
from harness.io.storage import key_of, seed_of, write_text
from harness.io.tables import write_csv
from harness.takes import markers
from harness.takes.pauses import NO_PAUSES, Pauses
from harness.takes.playback import (
    CLOSING_MARKERS,
    FORMAT,
    GAP_S,
    GUARD_S,
    LEAD_IN_MARKERS,
    MAX_JITTER_S,
    MAX_MARKER_DB,
    MIN_SAMPLE_RATE,
    PLAYLIST_COLUMNS,
    SPACING_S,
    TRAILING_S,
    Slot,
    Take,
    load_take,
    numbered_takes,
    writing_wav,
)


@dataclass(frozen=True)
class Source:
    """A clip to be played. `source` says where it came from, for people who read the playlist."""

    clip_id: str
    source: str
    duration_s: float
    load: Callable[[], Audio]
    origin: str = ""
    """Names the clip on every machine. A hash of its samples would not, since machines round differently."""
    load_attackers: Callable[[], Audio] | None = None
    """The part of the clip that the attacker's loudspeaker plays, if there is one."""


def write_takes(
    folder: Path,
    sources: Sequence[Source],
    *,
    condition: str,
    sample_rate: int,
    gain_db: float,
    tail_s: float = 0.0,
    pauses: Pauses = NO_PAUSES,
    salt: str = "",
    marker_db: float | None = None,
    simulation_only: bool = False,
    max_duration_s: float = 600,
) -> list[Take]:
    """Add takes to `folder` that play `sources` in order. Each is written whole, and never changed.

    `gain_db` applies to every clip, and `tail_s` is the pause kept after each for the room's decay.
    `pauses` are for a model that listens all the time.
    `salt` goes into the takes' codes. `marker_db` is the markers' RMS level in the playback file, and by
    default follows the level of `sources`. With `simulation_only`, the codes come from the clips' origins,
    so that the gaps and the simulated noise are the same on every machine.
    """
    if sample_rate < MIN_SAMPLE_RATE:
        raise ValueError(f"a take needs a rate of at least {MIN_SAMPLE_RATE} Hz, not {sample_rate}")
    by_duration = _split([source.duration_s for source in sources], tail_s + pauses.most_s, max_duration_s)
    if marker_db is None:
        clips = (source.load().resampled(sample_rate).samples for source in sources)
        marker_db = markers.marker_level_db(clips, sample_rate) + gain_db
    marker_db = min(marker_db, MAX_MARKER_DB)
    takes: list[Take] = []
    for number, part in enumerate(by_duration, start=max(numbered_takes(folder), default=0) + 1):
        playlist = sources[part]
        names = [source.origin if simulation_only else source.clip_id for source in playlist]
        code = key_of(salt, number, condition, sample_rate, gain_db, tail_s, names, *[pauses] * any(pauses))
        partial, final = folder / f".{uuid.uuid4().hex[:12]}", folder / f"take-{number:03d}"
        partial.mkdir(parents=True)
        try:
            draft = Take(
                partial,
                condition,
                sample_rate,
                gain_db,
                tail_s,
                0.0,
                code,
                marker_db,
                (),
                simulation_only,
                pauses,
            )
            _write_take(draft, playlist)
            partial.rename(final)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        takes.append(load_take(final))
    return takes


def estimate_duration_s(
    durations_s: Iterable[float], tail_s: float = 0.0, max_duration_s: float = 600
) -> float:
    """The playing time of the takes that would hold these clips."""
    durations_s = list(durations_s)
    takes = len(list(_split(durations_s, tail_s, max_duration_s)))
    return takes * _frame_s() + sum(_slot_s(duration_s, tail_s) for duration_s in durations_s)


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


def _write_take(take: Take, sources: Sequence[Source]) -> None:
    """Write the files of `take`, whose duration and marker times are not known until then."""
    rate = take.sample_rate
    slots: list[Slot] = []
    marker_starts_s: list[float] = []
    pilot_starts_s: list[float] = []
    attackers_clips = [source.clip_id for source in sources if source.load_attackers]
    channels = 1 + bool(attackers_clips)
    with writing_wav(take.playback, rate, channels) as playback:

        def write(sounds: Sequence[Samples], before_s: float, after: int) -> float:
            """Write a sound for each channel between two pauses. Returns the time at which they start."""
            before, length = to_samples(before_s, rate), max(map(len, sounds), default=0)
            block = np.zeros((before + length + after, channels), np.float32)
            for channel, sound in enumerate(sounds):
                block[before : before + len(sound), channel] = sound
            start_s = (playback.frames + before) / rate
            playback.write(block)
            return start_s

        def mark(then_s: float) -> None:
            index = len(marker_starts_s)
            samples = markers.marker(take.code, index, rate) * to_gain(take.marker_db)
            jitter_s = seed_of(take.code, index) % 1000 / 1000 * MAX_JITTER_S
            after = to_samples(markers.MARKER_S + then_s, rate) - len(samples)
            marker_starts_s.append(write([samples], jitter_s, after))

        def mark_end(count: int) -> None:
            for number in range(1, count + 1):
                if number == count and attackers_clips and not take.simulation_only:
                    pilot = markers.pilot(rate) * to_gain(take.marker_db)
                    pilot_starts_s.append(write([pilot[:0], pilot], GUARD_S, to_samples(GUARD_S, rate)))
                mark(SPACING_S)

        mark_end(LEAD_IN_MARKERS)
        for source in sources:
            mark(GUARD_S)
            audio = source.load()
            sounds = [_at_gain(part, take.gain_db, source) for part in _by_channel(source, audio, rate)]
            before_s, after_s = take.pauses.drawn(take.code, len(slots))
            start_s = write(sounds, before_s, to_samples(take.tail_s + after_s + GAP_S, rate))
            slots.append(Slot(source.clip_id, source.source, start_s, audio.duration_s))
        mark_end(CLOSING_MARKERS)
        write([], TRAILING_S, 0)
        stored = asdict(take) | {"duration_s": playback.frames / rate, "marker_starts_s": marker_starts_s}
    with take.playback.open("r+b") as file:
        os.fsync(file.fileno())
    write_csv(take.folder / "playlist.csv", PLAYLIST_COLUMNS, map(vars, slots))
    stored |= {"attackers_clips": attackers_clips, "pilot_starts_s": pilot_starts_s}
    del stored["folder"]
    write_text(take.folder / "take.json", json.dumps({"format": FORMAT} | stored), durable=True)


def _by_channel(source: Source, audio: Audio, sample_rate: int) -> list[Samples]:
    whole = audio.resampled(sample_rate).samples
    if not source.load_attackers:
        return [whole]
    attackers = source.load_attackers().resampled(sample_rate).samples
    return [whole - attackers, attackers]


def _at_gain(samples: Samples, gain_db: float, source: Source) -> Samples:
    peak_db = to_db(float(np.abs(samples).max(initial=0)))
    if peak_db + gain_db > 1e-6:
        raise InputError(
            f"{source.source} would clip: it peaks at {peak_db:+.1f} dB and the playback gain is "
            f"{gain_db:+.1f} dB. Lower the gain by at least {math.ceil(10 * (peak_db + gain_db)) / 10} dB."
        )
    return samples * to_gain(gain_db)
