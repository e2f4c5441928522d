"""What a page and the computer tell each other.

An open page reports a few times a second, and each answer names the *cue* to record, if any. The page numbers
the samples of a cue from 0 and keeps each until an answer confirms it, so after a gap in the Wi-Fi it simply
sends again. A page that is reloaded begins a new *part*, which gets a file of its own. Samples whose cue is
over before they arrive, as after a restart of the run, are sent as an upload.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from harness.rig.recording import Progress

Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{0,32}$")]

State = Literal["idle", "asking", "live", "paused", "denied", "failed", "closed"]
"""A page is `asking` from Start until its microphone is open, and `paused` while the phone withholds it."""

AppState = Literal["unused", "recording", "awaited"]
"""The phone's own recording app is `recording` once a person says so, and its file is then `awaited`."""

Ending = Literal["finished", "stopped"]


class Refused(Exception):
    """A request that cannot be granted. The page shows the message."""


class Sender(BaseModel):
    page: Id = ""
    """New each time that the page is loaded."""
    device: Id = ""
    """The same for every tab of one browser."""


class Report(Sender):
    """The query of a report. Its body holds the samples from `offset` on, as 32-bit floats."""

    number: int = Field(default=0, ge=0)
    """Counts a page's reports, which may overtake each other."""
    state: State = "live"
    sending: bool = False
    """Whether the page has samples or files left to send."""
    sample_rate: int = Field(default=48_000, ge=8000, le=192_000)
    peak: float = Field(default=0, ge=0, allow_inf_nan=False)
    cue: Id = ""
    part: Id = ""
    offset: int = Field(default=0, ge=0)
    last: bool = False

    @property
    def started(self) -> bool:
        return self.state in ("asking", "live", "paused")


class Answer(BaseModel):
    granted: bool
    """Whether this page is the one that records."""
    wants_settings: bool
    stored: int | None
    """How many samples of the reported part are stored. None if its cue is over."""
    cue: str | None
    is_check: bool
    """Whether the cue is a sound check, whose samples are of no use once it is over."""
    progress: Progress | None
    app: AppState
    lacking: int | None
    """How many clips the run is waiting for from this phone."""
    ending: Ending | None
