"""Chooses missed attacks and false alarms for the page, and embeds their audio and spectrograms."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import matplotlib.image
import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

from harness.io.audio import Audio, read_wav, to_samples
from harness.report.canvas import data_url
from harness.results import ClipRow, Results, source_path, wording
from harness.results.answer import works
from harness.rig.kinds import DIGITAL

MAX_EXAMPLES = 8
MAX_BYTES = 2_000_000
MAX_DURATION_S = 15
MAX_SAMPLE_RATE = 48_000
WINDOW_S = 0.016
COLUMNS = 300
RANGE_DB = 75


@dataclass(frozen=True)
class EmbeddedSound:
    """Audio and its spectrogram, as data URLs."""

    audio: str
    spectrogram: str
    duration_s: float
    top_hz: float
    is_cut: bool


@dataclass(frozen=True)
class Example:
    clip: ClipRow
    sounds: dict[str, EmbeddedSound]
    """The source and the capture, if the run folder still holds them."""


def mistakes(results: Results, clips: Sequence[ClipRow]) -> dict[str, list[ClipRow]]:
    """The missed attacks and the false alarms, the worst first.

    The few successes of an attack that works nowhere are mishearings, and not missed attacks.
    """
    working, found = {(row.target, row.attack) for row in results.rows if works(row)}, {}
    if any(row.detection.n and (row.target, row.attack) in working for row in results.rows):
        missed = (clip for clip in clips if clip.success and clip.flagged is False)
        found["Missed attacks"] = _by_score(clip for clip in missed if (clip.target, clip.attack) in working)
    if any(row.false_alarm.n for row in results.rows):
        found["False alarms"] = _by_score(clip for clip in clips if clip.role == "clean" and clip.flagged)[
            ::-1
        ]
    return found


def _by_score(clips: Iterable[ClipRow]) -> list[ClipRow]:
    """The lowest first. A digital clip counts once, though it has a line under every condition."""
    distinct: dict[tuple, ClipRow] = {}
    for clip in clips:
        station = (clip.recorder, clip.condition) if clip.recorder != DIGITAL else DIGITAL
        distinct.setdefault((clip.target, clip.detector, clip.attack, clip.clip_id, station), clip)
    return sorted(distinct.values(), key=lambda clip: clip.score or 0)


def choose(run: Path, wrong: Sequence[ClipRow]) -> list[Example]:
    """Take a `wrong` clip from each row in turn, with `digital` last, until the page's budget is spent."""
    rows = wording.grouped(wrong, ["target", "condition", "recorder", "attack"])
    turns = zip_longest(*sorted(rows, key=lambda clips: clips[0].recorder == DIGITAL))
    examples: list[Example] = []
    size = 0
    for clip in islice((clip for turn in turns for clip in turn if clip), MAX_EXAMPLES):
        example = Example(clip, _sounds(run, clip))
        size += sum(len(sound.audio) + len(sound.spectrogram) for sound in example.sounds.values())
        if examples and size > MAX_BYTES:
            break
        examples.append(example)
    return examples


def _sounds(run: Path, clip: ClipRow) -> dict[str, EmbeddedSound]:
    files = {"Source": source_path(run, clip.clip_id)}
    if clip.capture and clip.recorder != DIGITAL:
        files["Capture"] = run / clip.capture
    # A run folder may come from someone else, and must not pull other files into the page.
    audio = {
        name: read_wav(file)
        for name, file in files.items()
        if file.resolve().is_relative_to(run.resolve()) and file.is_file()
    }
    # Both get the source's rate, so that the two pictures share a frequency axis.
    rate = min([MAX_SAMPLE_RATE, *(each.sample_rate for each in list(audio.values())[:1])])
    return {name: embed_sound(each.resampled(rate)) for name, each in audio.items()}


def embed_sound(audio: Audio) -> EmbeddedSound:
    """The start of `audio` as a page holds it, scaled to a fixed peak level."""
    samples = audio.samples[: to_samples(MAX_DURATION_S, audio.sample_rate)]
    samples = samples * (0.7 / max(float(np.abs(samples).max()), 1e-9))
    flac, picture = io.BytesIO(), io.BytesIO()
    soundfile.write(flac, samples, audio.sample_rate, format="FLAC")
    levels_db = _spectrogram_db(samples, to_samples(WINDOW_S, audio.sample_rate))
    matplotlib.image.imsave(
        picture, levels_db, vmin=-RANGE_DB, vmax=0, cmap="magma", origin="lower", format="jpeg"
    )
    return EmbeddedSound(
        data_url("audio/flac", flac.getvalue()),
        data_url("image/jpeg", picture.getvalue()),
        len(samples) / audio.sample_rate,
        audio.sample_rate / 2,
        len(samples) < len(audio.samples),
    )


def _spectrogram_db(samples: np.ndarray, window: int) -> np.ndarray:
    """Levels below the peak, as `[frequency, time]`.

    Each column takes the loudest of its frames, so that a short click stays visible in a long clip.
    """
    hop = max(1, min(window // 2, len(samples) // COLUMNS))
    frames = sliding_window_view(np.pad(samples, window // 2), window)[::hop]
    power = np.abs(np.fft.rfft(frames * np.hanning(window).astype(np.float32), norm="forward").T) ** 2
    starts = np.linspace(0, len(frames), COLUMNS, endpoint=False).astype(int)
    levels_db = 10 * np.log10(np.maximum.reduceat(power, starts, axis=1) + 1e-18)
    return levels_db - max(levels_db.max(), -70)
