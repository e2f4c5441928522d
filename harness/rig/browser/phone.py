"""What is known of one phone, and the computer's side of the protocol. No networking here."""

import json
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.io.storage import write_text
from harness.io.terminal import say, warn
from harness.rig.browser.link import OFFLINE_S, OTHER_TAB, Link, Page
from harness.rig.browser.protocol import Answer, AppState, Ending, Refused, Report, Sender
from harness.rig.recording import MUTED, HadSound, PeakMeter, Progress, Reading, RecordingFile, never

FORMAT = 1
UPLOADED = "upload-"
"""How the name of an uploaded file begins."""
MAX_PARTS = 20
CLOCK_SLACK_S = 10.0
PROCESSING = ("echoCancellation", "noiseSuppression", "autoGainControl")

PROBLEMS = {
    "unseen": "it has not opened its link. Put it on this computer's network, and let the port through the "
    "firewall. If the address is the wrong one, set `browser: {host: ...}`",
    "idle": "nobody has pressed Start on its page",
    "asking": "its browser is asking for the microphone. Allow it",
    "paused": "its microphone is paused. Unlock it and show the page",
    "denied": "the microphone was denied. Allow it in the browser's settings for the site, and press Start",
    "failed": "its page has no microphone. End any call or other recording on it, and press Start",
    "closed": "its page was closed or reloaded. Press Start on it again",
    "offline": "it is out of touch. Keep its page open, and it will send what it has recorded",
    "awaited": "its app's recording has not arrived. Send it from the page",
    "lacking": "its files lack clips. Send the rest from the page, or record again",
}


@dataclass
class Cue:
    """One playback for a phone to record."""

    folder: Path
    stem: str
    is_check: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    began_at: float = field(default_factory=time.monotonic)
    parts: dict[str, RecordingFile] = field(default_factory=dict)
    sender: Page | None = None
    """The page that has yet to send the end of its part."""
    playing: bool = True
    has_gap: bool = False

    @property
    def whole(self) -> bool:
        """Whether one page recorded it from start to end, and has sent it all."""
        return len(self.parts) == 1 and not self.sender and not self.has_gap


class Phone:
    """Shared by the server's thread and the rig's."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.token = secrets.token_urlsafe(16)
        self.link = Link()
        self.uploads: list[Path] = []
        self.uploading = 0
        self.app: AppState = "unused"
        self.cue: Cue | None = None
        self.progress: Progress | None = None
        self.lacking: int | None = None
        self.ending: Ending | None = None
        self._settings: dict[str, Any] | None = None
        self._meter = PeakMeter()
        self._present_at = time.monotonic()
        self._failure: HarnessError | None = None
        self._lock = threading.Lock()

    @property
    def problem(self) -> str | None:
        """Why its page would not record a take now, and the cure."""
        holder = self.link.holder
        if holder and holder.records:
            return PROBLEMS.get(holder.report.state)
        if self.app == "awaited":
            return PROBLEMS["lacking" if self.uploads else "awaited"]
        if holder:
            return PROBLEMS["offline" if holder.report.started else holder.report.state]
        return PROBLEMS["idle" if self.link.was_opened else "unseen"]

    @property
    def ready(self) -> bool:
        """Whether a take may be played to it."""
        return self.app == "recording" or not self.problem

    @property
    def busy(self) -> bool:
        """Whether files are on their way."""
        return self.uploading > 0 or any(page.report.sending for page in self.link.open_pages)

    @property
    def away_s(self) -> float:
        """The time since it last recorded, or since a person last did something on its page."""
        return time.monotonic() - self._present_at

    def expect(self) -> None:
        """Count `away_s` from now."""
        self._present_at = time.monotonic()

    def reading(self, wait_s: float, had_sound: HadSound = never) -> Reading:
        """The phone's state. It counts as lost once it has been away for `wait_s`."""
        if self._failure:
            raise self._failure
        if problem := self.problem:
            return Reading(self.name, self._meter.level_db, problem, lost=self.away_s > wait_s)
        muted = self.link.is_current and had_sound(self._meter.silent_s)
        return Reading(self.name, self._meter.level_db, MUTED if muted else None, lost=muted)

    def receive(self, report: Report, body: bytes) -> Answer:
        """Store what is new in `body`, and tell the page what to do next."""
        with self._lock:
            before, holder = self.problem, self.link.holder
            if before or not self.link.is_current:
                self._meter = PeakMeter()  # the time away must not count as silence
            page = self.link.hear(report)
            if self.link.holder is not holder:
                self._settings = None
            granted = page is self.link.holder
            if granted:
                self._follow(page, before)
            cue = self.cue if granted else None
            stored = self._store(cue, page, report, body) if cue and cue.id == report.cue else None
            if cue and not cue.is_check:
                self.link.owner = report.device
            page.told_of_ending = self.ending is not None
            return Answer(
                granted=granted,
                wants_settings=granted and self._settings is None,
                stored=stored,
                cue=cue.id if cue and cue.playing else None,
                is_check=bool(cue and cue.is_check),
                progress=self.progress,
                app=self.app,
                lacking=self.lacking,
                ending=self.ending,
            )

    def describe(self, sender: Sender, settings: dict[str, Any]) -> None:
        """Take the settings of the microphone that a page has opened."""
        if not self.link.holder or self.link.holder.report.page != sender.page:
            raise Refused(OTHER_TAB)
        self._settings = settings
        say(f"`{self.name}` has joined.")
        if processing := [key for key in PROCESSING if settings.get(key)]:
            warn(f"The browser of `{self.name}` keeps {', '.join(processing)} on.")
        if self._last_device() not in (None, sender.device):
            warn(f"Another browser made the earlier recordings of `{self.name}`. Is this the same phone?")

    def use_app(self, sender: Sender) -> None:
        """A person says that the phone's own app is recording."""
        with self._lock:
            self.link.check(sender)
            if self.link.device is not None:
                raise Refused(OTHER_TAB)
            self.link.owner, self.app = sender.device, "recording"
        say(f"`{self.name}` is recording with its own app.")

    def accept_file(self, sender: Sender) -> None:
        """A file has arrived whole. Two phones may have been sending at once, and only the first is kept."""
        with self._lock:
            self.link.check(sender)
            self.link.owner = sender.device

    def end_cue(self) -> list[Path]:
        with self._lock:
            cue, self.cue, self.progress = self.cue, None, None
        files = list(cue.parts.values()) if cue else []
        for file in files:
            file.close()
        return [file.path for file in files if file.path]

    def _follow(self, holder: Page, before: str | None) -> None:
        """Act on a report of the page that records. `before` is the problem that the phone had until then."""
        report, problem = holder.report, self.problem
        if not problem or holder.heard_at - holder.changed_at < OFFLINE_S:
            self.expect()
        self._meter.add(report.peak)
        if report.started:
            self.app = "unused"
        if problem and self.cue and self.cue.playing:
            self.cue.has_gap = True
        if report.state in ("denied", "failed") and problem != before:
            warn(f"`{self.name}` cannot record: {problem}.")

    def _store(self, cue: Cue, page: Page, report: Report, body: bytes) -> int:
        if len(body) % 4:
            raise Refused("The body must hold whole 32-bit samples.")
        if report.part not in cue.parts:
            if len(cue.parts) >= MAX_PARTS:
                raise Refused("The page was restarted too often in one take.")
            cue.parts[report.part] = RecordingFile(cue.folder, cue.stem, report.sample_rate)
            cue.sender = page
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
            described = {"format": FORMAT, "device": report.device, "settings": self._settings or {}}
            write_text(file.path.with_name(f".{file.path.stem}.json"), json.dumps(described, indent=1))
        if report.last:
            cue.sender = None
        return file.frames

    def _last_device(self) -> str | None:
        """The device that made its latest recording, in this run or before a restart."""
        with suppress(ValueError):  # there is none, or a power cut emptied the file
            return json.loads(max(self.folder.glob(".*.json")).read_bytes()).get("device")
        return None
