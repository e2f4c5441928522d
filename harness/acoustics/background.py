"""Background audio: files of any length, which are heard one after another and never held whole."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np

from harness.acoustics.stream import BLOCK, Blocks, resampled
from harness.errors import InputError
from harness.io.audio import UnreadableAudio, decode, mixed, open_container
from harness.io.clips import audio_files
from harness.io.storage import file_digest
from harness.io.terminal import track


@dataclass(frozen=True)
class BackgroundFile:
    path: Path
    digest: str
    stated_s: float
    """The length that its header states, which is good enough to plan with. No figure rests on it."""


def list_background(path: Path) -> list[BackgroundFile]:
    """The audio in a file or a folder, in the order of the names. Copies of a file count once."""
    paths = audio_files(path)
    if not paths:
        raise InputError(f"{path} holds no audio. Name a recording, or a folder of recordings.")
    files: dict[str, BackgroundFile] = {}
    for file in track(paths, "Listing the background"):
        with open_container(file) as container:
            stated_s = (container.duration or 0) / av.time_base
        digest = file_digest(file)
        files.setdefault(digest, BackgroundFile(file, digest, stated_s))
    return list(files.values())


def joined(paths: Iterable[Path], sample_rate: int, ends_s: list[float] | None = None) -> Blocks:
    """The files as one mono stream. The time at which each ends is appended to `ends_s`."""
    length = 0
    for path in paths:
        for block in _read(path, sample_rate):
            length += len(block)
            yield block
        if ends_s is not None:
            ends_s.append(length / sample_rate)


def _read(path: Path, sample_rate: int) -> Blocks:
    frames = decode(path)
    if (first := next(frames, None)) is None:
        raise UnreadableAudio(path, "is empty: it holds no samples")
    for block in resampled(_mono(frame for frame, _ in chain([first], frames)), first[1], sample_rate):
        if not np.isfinite(block).all():
            raise UnreadableAudio(path, "holds NaN or infinite samples")
        yield block


def _mono(frames: Blocks) -> Blocks:
    """A codec's frames are gathered first, as they are too short to show channels in opposite phase."""
    for frame in frames:
        yield mixed(np.concatenate([frame, *islice(frames, BLOCK // frame.shape[1])], axis=1))
