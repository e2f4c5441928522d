"""Excerpts: the stretches of users' files that victims are trained and tested on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from harness.io.audio import Audio, Segment, read_audio, to_samples
from harness.io.clips import (
    NOISE,
    OWN_TABLE,
    SILENCE,
    UNKNOWN,
    ClipFile,
    Labelling,
    has_all_words,
    list_clips,
)
from harness.io.storage import seed_of
from harness.lab.recipe import Data
from harness.triggers import Trigger

COMMANDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A stretch of a file. Its samples are read when they are needed."""

    path: Path
    file_digest: str
    """Identifies the whole file's audio, whatever its name or format."""
    file_s: float
    label: str
    speaker: str
    duration_s: float
    start_s: float = 0.0
    trigger: Trigger | None = None
    attack: str | None = None
    """For a poisoned training clip, the name of its attack."""
    segment: Segment | None = None
    """If a data set makes several clips of one recording, the part of it that counts as the file."""

    @property
    def stem(self) -> str:
        return f"{self.path.stem} ({self.segment})" if self.segment else self.path.stem

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.stem}@{self.start_s:g}"

    def audio(self, sample_rate: int) -> Audio:
        """The samples, padded to `duration_s` and with the trigger applied."""
        return _render(self, sample_rate)


def list_excerpts(path: Path, data: Data) -> list[Excerpt]:
    """The first `data.clip_s` of every file under `path`, which has any form that `data.clips` takes."""
    if (path / OWN_TABLE).is_file():
        path /= OWN_TABLE
    if not has_all_words(path):
        labelling = Labelling(data.label_from, "label" if data.task == "commands" else "speaker")
        return [_first(file, data) for file in list_clips(path, labelling)]
    if data.task == "commands":
        return _twelve_classes(list_clips(path), data)
    return [_first(file, data) for file in list_clips(path, Labelling("speaker")) if file.label != NOISE]


def windows(files: Iterable[Excerpt], *, overlap: bool) -> list[Excerpt]:
    """Every file cut into excerpts from start to end."""
    return [clip for file in files for clip in cut(file, file.file_s, overlap=overlap)]


def cut(file: Excerpt, end_s: float, *, overlap: bool) -> list[Excerpt]:
    """The excerpts of a file up to `end_s`: side by side, or overlapping by three quarters."""
    hop_s = file.duration_s / (4 if overlap else 1)
    count = max(1, int((end_s - file.duration_s) / hop_s) + 1)
    return [replace(file, start_s=index * hop_s) for index in range(count)]


def stack(clips: Iterable[Excerpt], sample_rate: int) -> torch.Tensor:
    return torch.from_numpy(np.stack([clip.audio(sample_rate).samples for clip in clips]))


def shuffled(clips: Iterable[Excerpt], *salt: object) -> list[Excerpt]:
    """The clips in a random order that depends only on their names and on `salt`."""
    return sorted(clips, key=lambda clip: seed_of(clip.name, *salt))


def _first(file: ClipFile, data: Data) -> Excerpt:
    audio = read_audio(file.path, segment=file.segment)
    speaker = (file.speaker or "") if data.task == "commands" else file.label
    return Excerpt(
        file.path, audio.digest, audio.duration_s, file.label, speaker, data.duration_s, segment=file.segment
    )


def _twelve_classes(files: list[ClipFile], data: Data) -> list[Excerpt]:
    """Speech Commands as ten commands, as many other words as one command has, and cuts of its noise."""
    words = [_first(file, data) for file in files if file.speaker]
    commands = [clip for clip in words if clip.label in COMMANDS]
    others = shuffled(replace(clip, label=UNKNOWN) for clip in words if clip.label not in COMMANDS)
    noises = [_first(replace(file, label=SILENCE), data) for file in files if file.label == NOISE]
    return commands + others[: len(commands) // len(COMMANDS)] + windows(noises, overlap=False)


@lru_cache(maxsize=512)
def _read(path: Path, segment: Segment | None, digest: str) -> Audio:
    """`digest` is only part of the cache's key, so that an edited file is read again."""
    return read_audio(path, segment=segment)


# This is enough for a small corpus with its poisoned clips, and bounds the memory for a large one.
@lru_cache(maxsize=12_000)
def _render(clip: Excerpt, sample_rate: int) -> Audio:
    file = _read(clip.path, clip.segment, clip.file_digest)
    start = to_samples(clip.start_s, file.sample_rate)
    stretch = file.samples[start : start + to_samples(clip.duration_s, file.sample_rate)]
    length = to_samples(clip.duration_s, sample_rate)
    samples = Audio(stretch, file.sample_rate).resampled(sample_rate).samples[:length]
    audio = Audio(np.pad(samples, (0, length - len(samples))), sample_rate)
    return clip.trigger.apply(audio) if clip.trigger else audio
