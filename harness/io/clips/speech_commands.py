"""Speech Commands (Warden, 2018): its lists, and the classes that keyword models make of its words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.io.audio import Segment, read_audio
from harness.io.clips.clip import ClipFile
from harness.io.clips.entry import LABEL, Entry, as_label
from harness.io.clips.files import find_file, read_lines

NOISE, SILENCE, UNKNOWN = "_background_noise_", "_silence_", "_unknown_"
LISTS = ("testing_list.txt", "validation_list.txt", "training_list.txt")
# In the test set's `_unknown_` folder, the word comes before the speaker.
NAME = re.compile(r"(?:[a-z]+_(?=[0-9a-f]{8}_))?(?P<speaker>.+)_nohash_\d+")


def is_speech_commands(path: Path) -> bool:
    """Whether this is the data set's folder, or a list of files in it."""
    folder = path.parent if path.suffix.lower() == ".txt" else path
    return (folder / NOISE).is_dir() or any((folder / name).is_file() for name in LISTS)


def is_test_set(path: Path) -> bool:
    """Whether this is the test set that is published apart, which is already sorted into twelve classes."""
    return all((path / name).exists() for name in (SILENCE, UNKNOWN, "LICENSE", "README.md"))


def read_list(path: Path) -> Iterator[Entry]:
    """A `<word>/<file>` on each line."""
    for number, line in enumerate(read_lines(path), 1):
        if typed := line.strip():
            file = find_file(typed, [path.parent], f"{path}:{number}")
            yield Entry(file, {LABEL: as_label(file.parent.name)}, f"{path}:{number}")


def as_classes(clips: list[ClipFile], classes: Sequence[str]) -> list[ClipFile]:
    """The clips under the labels of a model with these `classes`, less those that it has no class for.

    Other words become its unknown class, and each second of background noise a clip of its silence class.
    """
    words = [clip for clip in clips if clip.label != NOISE]
    if {clip.label for clip in words}.isdisjoint(classes):
        return words
    plain = {name.strip("_<>[]").lower(): name for name in classes}
    unknown, silence = plain.get("unknown"), plain.get("silence") or plain.get("background_noise")
    labelled = []
    for clip in clips:
        other = silence if clip.label in (NOISE, SILENCE) else unknown
        if label := clip.label if clip.label in classes else other:
            labelled += [
                replace(each, label=label) for each in (_seconds(clip) if clip.label == NOISE else [clip])
            ]
    return labelled


def _seconds(noise: ClipFile) -> list[ClipFile]:
    """Each second of a recording of noise, unless it was already cut into clips."""
    count = int(read_audio(noise.path).duration_s)
    return [replace(noise, segment=Segment(at, at + 1)) for at in range(count)] if count > 1 else [noise]
