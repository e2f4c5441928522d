"""What is known of one phone, and its side of the protocol. No networking here.

The page reports a few times a second, and each answer names the *cue* to record, if any. It numbers the
samples of a cue from 0 and keeps each until an answer confirms it, so after a gap in the Wi-Fi it simply
sends again. A page that is reloaded begins a new *part*, which gets a file of its own.
"""

import json
import secrets
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, StringConstraints

from harness.errors import HarnessError
from harness.io.storage import write_text
from harness.rig.recording import MUTED, HadSound, PeakMeter, Reading, RecordingFile, never

FORMAT = 1
OFFLINE_S = 4.0
MAX_PARTS = 20
CLOCK_SLACK_S = 10.0
PROCESSING = ("echoCancellation", "noiseSuppression", "autoGainControl")

Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{0,32}$")]


class Refused(Exception):
    """A request that the page would never make."""


class Report(BaseModel):
    """The query of one request. Its body holds the samples from `offset` on, as 32-bit floats."""

    sample_rate: int = Field(ge=8000, le=192_000)
    peak: float = Field(default=0, ge=0, allow_inf_nan=False)
    live: bool = True  # false while the phone withholds its microphone, as under a locked screen
    cue: Id = ""
    part: Id = ""
    offset: int = Field(default=0, ge=0)
    last: bool = False


@dataclass
class Cue:
    """One playback for a phone to record."""

    folder: Path
    stem: str
    title: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    began_at: float = field(default_factory=time.monotonic)
    parts: dict[str, RecordingFile] = field(default_factory=dict)
    playing: bool = True
    complete: bool = False


class Phone:
    """Shared by the server's thread and the rig's."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.token = secrets.token_urlsafe(16)
        self.settings: dict[str, Any] = {}
        self.uploads: list[Path] = []
        self.uploading = 0
        self.uploaded_at = 0.0
        self.cue: Cue | None = None
        self._meter = PeakMeter()
        self._heard_at: float | None = None
        self._live = False
        self._failure: HarnessError | None = None
        self._lock = threading.Lock()

    @property
    def offline_s(self) -> float:
        """The time since its last report. It is infinite if its page is not open."""
        return float("inf") if self._heard_at is None else time.monotonic() - self._heard_at

    @property
    def ready(self) -> bool:
        return self._live and self.offline_s < OFFLINE_S

    @property
    def processing(self) -> list[str]:
        """What the browser left on although the page asked it not to."""
        return [key for key in PROCESSING if self.settings.get(key)]

    def reading(self, wait_s: float, had_sound: HadSound = never) -> Reading:
        """The phone's state. It counts as lost once it has been out of touch for `wait_s`."""
        if self._failure:
            raise self._failure
        level_db = self._meter.level_db
        if self.ready:
            muted = had_sound(self._meter.silent_s)
            return Reading(self.name, level_db, MUTED if muted else None, lost=muted)
        if self._heard_at is None:
            problem = "its page is closed. Open it again and press Start"
            return Reading(self.name, level_db, problem, lost=True)
        if self.offline_s < OFFLINE_S:
            return Reading(self.name, level_db, "its microphone is paused. Unlock it and show the page")
        problem = "it is out of touch. Keep its page open, and it will send what it has recorded"
        return Reading(self.name, level_db, problem, lost=self.offline_s > wait_s)

    def leave(self) -> None:
        self._heard_at = None

    def receive(self, report: Report, body: bytes) -> dict[str, Any]:
        """Store what is new in `body`, and tell the page what to do next."""
        with self._lock:
            if not self.ready:
                self._meter = PeakMeter()  # the time offline must not count as silence
            self._heard_at, self._live = time.monotonic(), report.live
            self._meter.add(report.peak)
            cue = self.cue
            # `stored: null` tells the page that the cue is over, and that its samples are no longer wanted.
            stored = self._store(cue, report, body) if cue and cue.id == report.cue else None
            if cue and cue.playing:
                return {"stored": stored, "cue": cue.id, "title": cue.title}
            return {"stored": stored, "cue": None}

    def end_cue(self) -> list[Path]:
        with self._lock:
            cue, self.cue = self.cue, None
        files = list(cue.parts.values()) if cue else []
        for file in files:
            file.close()
        return [file.path for file in files if file.path]

    def _store(self, cue: Cue, report: Report, body: bytes) -> int:
        if len(body) % 4:
            raise Refused("The body must hold whole 32-bit samples.")
        if report.part not in cue.parts:
            if len(cue.parts) >= MAX_PARTS:
                raise Refused("The page was restarted too often in one take.")
            cue.parts[report.part] = RecordingFile(cue.folder, cue.stem, report.sample_rate)
        file, samples = cue.parts[report.part], np.frombuffer(body, "<f4")
        if report.offset > file.frames:
            return file.frames
        end_s = (report.offset + len(samples)) / file.sample_rate
        if end_s > time.monotonic() - cue.began_at + CLOCK_SLACK_S:
            raise Refused("That is more audio than there was time to record.")
        is_new = file.path is None
        try:
            file.write(samples[file.frames - report.offset :])
        except HarnessError as error:
            self._failure = error
            raise Refused("The computer cannot store the recording.") from error
        if is_new and file.path:
            described = json.dumps({"format": FORMAT, "settings": self.settings}, indent=1)
            write_text(file.path.with_name(f".{file.path.stem}.json"), described)
        cue.complete = report.last
        return file.frames
