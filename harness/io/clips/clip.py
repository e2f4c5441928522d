"""One clip: where its audio lies, and whether it is fit to measure."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from harness.io.audio import Audio, Segment, UnreadableAudio, is_truncated, read_audio
from harness.io.storage import file_digest, key_of, name_of

MIN_CLIP_S = 0.1
MAX_CLIP_S = 300


class UnusableClip(UnreadableAudio):
    """One file cannot be measured. `fault` says why, as in `is silent: every sample is zero`."""

    def __str__(self) -> str:
        return f"{super().__str__()} Remove or replace it."


@dataclass(frozen=True)
class ClipFile:
    path: Path
    label: str
    speaker: str | None = None
    segment: Segment | None = None
    """The part of the file that is the clip, if it is not the whole."""

    def __str__(self) -> str:
        return f"{self.path} ({self.segment})" if self.segment else str(self.path)

    @property
    def name(self) -> str:
        """The file's name as text that can be stored, with the segment if there is one."""
        return name_of(self.path) + (f" ({self.segment})" if self.segment else "")

    @property
    def group(self) -> str:
        """Clips of one group stay on the same side when the reference is split.

        The group is the speaker, except where speakers are the labels: then both sides need every speaker.
        """
        return self.speaker if self.speaker and self.speaker != self.label else str(self)

    def digest(self) -> str:
        """A hash of the file's bytes, and of which part of it is meant."""
        if self.segment is None:
            return file_digest(self.path)
        status = self.path.stat()
        return key_of(_shared_digest(self.path, status.st_size, status.st_mtime_ns), *self.segment)

    def read(self) -> Audio:
        return read_clip(self.path, self.segment)


@lru_cache(maxsize=4096)
def _shared_digest(path: Path, size: int, changed_ns: int) -> str:
    """A recording with hundreds of segments is hashed once."""
    return file_digest(path)


def read_clip(path: Path, segment: Segment | None = None) -> Audio:
    """Read a clip as one channel. Raise `UnusableClip` if it cannot be measured."""
    try:
        audio = read_audio(path, MAX_CLIP_S, segment)
        if segment is None and is_truncated(path, audio):
            raise UnreadableAudio(path, "is truncated: it ends before its header says")
        if not np.isfinite(audio.samples).all():
            raise UnreadableAudio(path, "holds NaN or infinite samples")
        if not audio.samples.any():
            raise UnreadableAudio(path, "is silent: every sample is zero")
        if audio.duration_s < MIN_CLIP_S:
            raise UnreadableAudio(path, f"is shorter than the limit of {MIN_CLIP_S} s")
    except UnreadableAudio as error:
        raise UnusableClip(path, f"{error.fault} ({segment})" if segment else error.fault) from error
    return audio
