"""Cuts a task's speech into clips, and splits them the same way on every machine and for every seed.

`train` teaches the victim. `development` is for choosing settings and `test` for reporting; each is halved
into a detector's `reference` and the `clean` clips that are measured and triggered.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from harness.errors import InputError
from harness.io.audio import Audio, read_audio, to_samples
from harness.io.clips import list_clips
from harness.io.storage import seed_of
from harness.lab.recipe import Data, Part
from harness.triggers import Trigger

Grouping = Callable[["Clip"], str]

COMMANDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")
UNKNOWN, SILENCE = "_unknown_", "_silence_"
TRAIN_SHARE = 0.68
DEVELOPMENT_SHARE = 0.42
"""Of what is not trained on."""
ENROLMENT_SENTENCES = 3


@dataclass(frozen=True)
class Clip:
    """A stretch of a file, which is read when it is needed."""

    path: Path
    label: str
    speaker: str
    duration_s: float
    start_s: float = 0.0
    trigger: Trigger | None = None

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}@{self.start_s:g}"

    def audio(self, sample_rate: int) -> Audio:
        return _render(self, sample_rate)


@dataclass(frozen=True)
class HeldOut:
    reference: list[Clip]
    clean: list[Clip]


@dataclass(frozen=True)
class Corpus:
    train: list[Clip]
    held_out: dict[Part, HeldOut]
    enrolment: list[Clip]
    """For verification: what the enrolled speakers said to enrol."""

    @property
    def classes(self) -> list[str]:
        return sorted({clip.label for clip in self.train})


def stack(clips: Iterable[Clip], sample_rate: int) -> torch.Tensor:
    return torch.from_numpy(np.stack([clip.audio(sample_rate).samples for clip in clips]))


def shuffled(clips: Iterable[Clip], *salt: object) -> list[Clip]:
    """An order that depends on the clips' names and the salt alone."""
    return sorted(clips, key=lambda clip: seed_of(clip.name, *salt))


def load_corpus(data: Data) -> Corpus:
    files = _list(data.clips, data)
    extra = [clip for path in data.also_train_on for clip in _list(path, data)]
    enrolment: list[Clip] = []
    if data.task == "commands":
        train, rest = _split(files, TRAIN_SHARE, _speaker, "train")
        held_out = _divide(rest, _speaker, _speaker)
    elif data.trials is None:
        train, rest = _split_sentences(files)
        held_out = _divide(rest, _speaker, lambda clip: clip.name)
    else:
        train = _windows(files, overlap=True)
        enrolment, rest = _split_trials(_list(data.trials, data), {clip.speaker for clip in files + extra})
        held_out = _divide(rest, lambda clip: clip.path.stem, lambda clip: clip.name)
    train += extra if data.task == "commands" else _windows(extra, overlap=True)
    corpus = Corpus(train, held_out, enrolment)
    if len(corpus.classes) < 2 or not all(part.reference and part.clean for part in held_out.values()):
        raise InputError(
            f"{data.trials or data.clips} has too little speech to train on two labels and hold some out. "
            f"Give it more speakers, and files of at least {data.duration_s:g} s."
        )
    return corpus


def _speaker(clip: Clip) -> str:
    return clip.speaker or clip.name


def _split(clips: list[Clip], share: float, group_of: Grouping, salt: str) -> tuple[list[Clip], list[Clip]]:
    """About `share` of the clips, and the rest. Whole groups are taken, in their hashes' order."""
    sizes, first, taken = Counter(map(group_of, clips)), set(), 0
    for group in sorted(sizes, key=lambda group: seed_of(salt, group)):
        if taken + sizes[group] / 2 > share * len(clips):
            break
        first.add(group)
        taken += sizes[group]
    return [c for c in clips if group_of(c) in first], [c for c in clips if group_of(c) not in first]


def _divide(clips: list[Clip], by_part: Grouping, by_role: Grouping) -> dict[Part, HeldOut]:
    development, test = _split(clips, DEVELOPMENT_SHARE, by_part, "part")
    return {
        "development": HeldOut(*_split(development, 0.5, by_role, "role")),
        "test": HeldOut(*_split(test, 0.5, by_role, "role")),
    }


def _by_speaker(files: Iterable[Clip]) -> dict[str, list[Clip]]:
    sentences = defaultdict(list)
    for file in shuffled(files):
        sentences[file.speaker].append(file)
    return dict(sorted(sentences.items()))


def _split_sentences(files: list[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Hold out a fifth of a speaker's sentences or, if there are few, the end of each, with no overlap."""
    train, rest = [], []
    for sentences in _by_speaker(files).values():
        if len(sentences) >= 5:
            rest += _windows(sentences[: len(sentences) // 5], overlap=False)
            train += _windows(sentences[len(sentences) // 5 :], overlap=True)
            continue
        for sentence in sentences:
            length_s, clip_s = _length_s(sentence.path), sentence.duration_s
            count = min(3, int(0.45 * length_s / clip_s))
            end_s = length_s - count * clip_s
            rest += [replace(sentence, start_s=round(end_s + i * clip_s, 4)) for i in range(count)]
            train += _cut(sentence, end_s, overlap=True)
    return train, rest


def _split_trials(files: list[Clip], trained_on: set[str]) -> tuple[list[Clip], list[Clip]]:
    speakers = _by_speaker(files)
    if known := sorted(trained_on & set(speakers)):
        raise InputError(f"Speaker {known[0]} is in both `clips` and `trials`. Trials need unseen speakers.")
    enrolment, trials = [], []
    for index, sentences in enumerate(speakers.values()):
        if index % 2 == 0:
            enrolment += sentences[:ENROLMENT_SENTENCES]
            trials += [replace(sentence, label="accept") for sentence in sentences[ENROLMENT_SENTENCES:]]
        else:
            trials += [replace(sentence, label="reject") for sentence in sentences]
    return _windows(enrolment, overlap=False), _windows(trials, overlap=False)


def _windows(files: Iterable[Clip], *, overlap: bool) -> list[Clip]:
    return [clip for file in files for clip in _cut(file, _length_s(file.path), overlap=overlap)]


def _cut(file: Clip, end_s: float, *, overlap: bool) -> list[Clip]:
    hop_s = file.duration_s / (4 if overlap else 1)
    count = max(1, int((end_s - file.duration_s) / hop_s) + 1)
    return [replace(file, start_s=index * hop_s) for index in range(count)]


def _list(path: Path, data: Data) -> list[Clip]:
    """The first `clip_s` of every file."""
    if (path / "clips.csv").is_file():
        path /= "clips.csv"
    elif (path / "_background_noise_").is_dir():
        return _list_speech_commands(path, data.duration_s)
    elif any(path.glob("*/*/*.trans.txt")):
        files = sorted(path.glob("*/*/*.flac"))
        return [Clip(file, file.parts[-3], file.parts[-3], data.duration_s) for file in files]
    return [
        Clip(
            file.path,
            file.label,
            (file.speaker or "") if data.task == "commands" else file.label,
            data.duration_s,
        )
        for file in list_clips(path)
    ]


def _list_speech_commands(folder: Path, duration_s: float) -> list[Clip]:
    """The 12 classes: ten commands, as many other words as one command has, and cuts of background noise."""
    words = [
        Clip(file, file.parent.name, file.name.partition("_nohash_")[0], duration_s)
        for file in sorted(folder.glob("*/*_nohash_*.wav"))
    ]
    commands = [clip for clip in words if clip.label in COMMANDS]
    others = shuffled(replace(clip, label=UNKNOWN) for clip in words if clip.label not in COMMANDS)
    noises = [Clip(file, SILENCE, "", duration_s) for file in sorted(folder.glob("_background_noise_/*.wav"))]
    return commands + others[: len(commands) // len(COMMANDS)] + _windows(noises, overlap=False)


def _length_s(path: Path) -> float:
    return _read(path).duration_s


@lru_cache(maxsize=512)
def _read(path: Path) -> Audio:
    return read_audio(path)


# Holds a small corpus with its poisoned clips, and bounds the memory for a large one.
@lru_cache(maxsize=12_000)
def _render(clip: Clip, sample_rate: int) -> Audio:
    if clip.trigger is not None:
        return clip.trigger.apply(replace(clip, trigger=None).audio(sample_rate))
    file = _read(clip.path)
    start = to_samples(clip.start_s, file.sample_rate)
    stretch = file.samples[start : start + to_samples(clip.duration_s, file.sample_rate)]
    length = to_samples(clip.duration_s, sample_rate)
    samples = Audio(stretch, file.sample_rate).resampled(sample_rate).samples[:length]
    return Audio(np.pad(samples, (0, length - len(samples))), sample_rate)
