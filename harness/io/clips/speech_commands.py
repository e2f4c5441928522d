"""Speech Commands (Warden, 2018): its lists, and the classes that keyword models make of its words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.io.audio import Segment, read_audio
from harness.io.clips.clip import ClipFile
from harness.io.clips.entry import LABEL, Entry, as_label
from harness.io.clips.files import find_file, read_lines

NOISE = "_background_noise_"
LISTS = ("testing_list.txt", "validation_list.txt", "training_list.txt")
# In the test set's `_unknown_` folder, the word comes before the speaker.
NAME = re.compile(r"(?:[a-z]+_(?=[0-9a-f]{8}_))?(?P<speaker>.+)_nohash_\d+")


def is_speech_commands(path: Path) -> bool:
    """Whether this is the data set's folder, or a list of files in it."""
    folder = path.parent if path.suffix.lower() == ".txt" else path
    return (folder / NOISE).is_dir() or any((folder / name).is_file() for name in LISTS)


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
    if unknown := plain.get("unknown"):
        words = [clip if clip.label in classes else replace(clip, label=unknown) for clip in words]
    silence = plain.get("silence") or plain.get("background_noise")
    return [clip for clip in words if clip.label in classes] + [
        ClipFile(clip.path, silence, None, Segment(second, second + 1))
        for clip in clips
        if silence and clip.label == NOISE
        for second in range(int(read_audio(clip.path).duration_s))
    ]
