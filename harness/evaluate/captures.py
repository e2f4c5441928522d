"""What the evaluation is given: a target's clips, and their captures at each recorder and condition."""

from dataclasses import dataclass
from pathlib import Path

from harness.align.result import Alignment
from harness.results import Role, Status


@dataclass(frozen=True)
class LabelledClip:
    """One of a target's clips. All fields but `held_out` are columns of `clips.csv`."""

    clip_id: str
    role: Role
    attack: str | None
    label: str
    source: str
    source_audio: str
    held_out: bool
    """Whether it is one of the reference clips that set the threshold."""


@dataclass(frozen=True)
class Heard:
    """The recording around a capture, which a streaming model listens to."""

    path: Path
    key: str
    """Changes with the file's content, and with the aligner."""
    alignment: Alignment
    drift_ppm: float
    gain_db: float


@dataclass(frozen=True)
class Capture:
    """What became of one clip at one recorder. All fields but `heard` are columns of `clips.csv`."""

    status: Status = "ok"
    capture: str | None = None
    """The audio file, from the run folder, if the status is `ok`. Other audio always gets another path."""
    take: str | None = None
    recording: str | None = None
    start_s: float | None = None
    reason: str | None = None
    heard: Heard | None = None


Station = tuple[str, str]
"""A recorder and a condition. Each station gets detectors of its own."""

Captures = dict[Station, dict[str, Capture]]
"""By station, and then by clip id. Every clip has an entry, lost ones included."""
