"""What the evaluation is given: the captures of each recorder under each condition."""

from dataclasses import dataclass

from harness.results import Status


@dataclass(frozen=True)
class Capture:
    """What became of one clip at one recorder. The fields are columns of `clips.csv`."""

    status: Status = "ok"
    capture: str | None = None
    """The audio file, from the run folder, if the status is `ok`. Other audio always gets another path."""
    take: str | None = None
    recording: str | None = None
    start_s: float | None = None
    reason: str | None = None


Captures = dict[tuple[str, str], dict[str, Capture]]
"""By recorder and condition, and then by clip id. Every clip has an entry, lost ones included."""
