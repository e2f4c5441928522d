"""The phones of a session as the rig sees them: invite them, cue them, and collect what they recorded."""

import io
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from harness.errors import Incomplete, import_extra
from harness.io.terminal import console, say, warn
from harness.rig.browser.phone import OFFLINE_S, Cue, Phone
from harness.rig.recording import HadSound, Reading
from harness.rig.specs import BrowserSettings

PHONE_SAMPLE_RATE = 48_000  # the usual one, for estimates of disk space
POLL_S = 0.05
CUE_S = 8.0
NEXT_UPLOAD_S = 3.0


class Phones:
    """With no names, every method does nothing and the `browser` extra is not needed."""

    def __init__(self, names: Sequence[str], settings: BrowserSettings, recordings: Path) -> None:
        self.names, self.settings = list(names), settings
        self.urls: dict[str, str] = {}
        self._phones = [Phone(name, recordings / name) for name in names]
        self._serving = ExitStack()

    def open(self) -> None:
        """Listen, show the QR codes, and wait until every phone has pressed Start."""
        if not self._phones:
            return
        server = import_extra("harness.rig.browser.server", "browser")
        with ExitStack() as serving:
            origin, fingerprint = serving.enter_context(server.serve(self._phones, self.settings))
            self.urls = {phone.name: f"{origin}/{phone.token}/" for phone in self._phones}
            for name, url in self.urls.items():
                _invite(name, url)
            if fingerprint:
                say(f"Each phone will warn of this run's own certificate. Its SHA-256 is {fingerprint}.")
            self._wait_for_all()
            self._serving = serving.pop_all()

    def close(self) -> None:
        with self._serving:
            self.abandon()

    def start(self, folder: Path, stem: str, title: str, names: Collection[str], alone: bool) -> None:
        """Tell the phones to record, and wait for their first samples.

        The wait is short, unless the phones are `alone`, which means that nothing else would record the take.
        """
        cued = {phone: Cue(folder / phone.name, stem, title) for phone in self._phones if phone.name in names}
        for phone, cue in cued.items():
            phone.cue = cue

        def recording() -> list[bool]:
            return [bool(cue.parts) for cue in cued.values()]

        if not _wait(lambda: all(recording()), CUE_S) and alone and not any(recording()):
            warn("No phone answers. Waiting for one: wake it, and check its Wi-Fi and its page.")
            if not _wait(lambda: any(recording()), self.settings.wait_s):
                raise Incomplete("No phone answered, so nothing was played. Run the same command again.")

    def readings(self, had_sound: HadSound) -> list[Reading]:
        return [phone.reading(self.settings.wait_s, had_sound) for phone in self._phones if phone.cue]

    def finish(self) -> dict[str, list[Path]]:
        """Tell the phones to stop, and wait for what they have yet to send."""
        cued = {phone: phone.cue for phone in self._phones if phone.cue}
        for cue in cued.values():
            cue.playing = False
        for phone, cue in cued.items():
            self._collect(phone, cue)
        return {phone.name: phone.end_cue() for phone in cued}

    def abandon(self) -> None:
        for phone in self._phones:
            phone.end_cue()

    def _collect(self, phone: Phone, cue: Cue) -> None:
        wait_s = self.settings.wait_s

        def settled() -> bool:
            return cue.complete or not cue.parts or phone.reading(wait_s).lost

        if not _wait(settled, OFFLINE_S):
            warn(f"Waiting up to {wait_s:g} s for `{phone.name}` to send the rest. Keep its page open.")
            _wait(settled, wait_s)
        if cue.parts and not cue.complete:
            warn(f"`{phone.name}` did not send the end of its recording. What arrived is kept.")

    def _wait_for_all(self) -> None:
        waiting = list(self._phones)
        deadline = time.monotonic() + self.settings.wait_s
        while waiting:
            for phone in [phone for phone in waiting if phone.ready]:
                waiting.remove(phone)
                say(f"`{phone.name}` has joined.")
                if phone.processing:
                    warn(f"The browser of `{phone.name}` keeps {', '.join(phone.processing)} on.")
            if waiting and not any(phone.uploading for phone in self._phones):
                _stop_waiting_if_due(waiting, deadline)
            time.sleep(POLL_S)


def _stop_waiting_if_due(waiting: Sequence[Phone], deadline: float) -> None:
    names = ", ".join(f"`{phone.name}`" for phone in waiting)
    # An uploaded file may hold the very clips that were about to be played.
    if all(phone.uploads and time.monotonic() - phone.uploaded_at > NEXT_UPLOAD_S for phone in waiting):
        raise Incomplete(f"The files from {names} are stored. Run the same command to align them.")
    if time.monotonic() > deadline:
        raise Incomplete(
            f"{names} did not join. Put the phone on this computer's network, let the port through the "
            "firewall and run the same command. If the address is the wrong one, set `browser: {host: ...}`."
        )


def _wait(condition: Callable[[], bool], limit_s: float) -> bool:
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_S)
    return True


def _invite(name: str, url: str) -> None:
    say(f"\nOn the phone `{name}`, scan this and press Start: {url}")
    code = io.StringIO()
    import_extra("segno", "browser").make(url, error="l").terminal(code, compact=True, border=2)
    # The blocks are the light modules, so the colours must not follow the terminal's theme.
    if console.encoding.startswith("utf"):
        console.print(code.getvalue().rstrip("\n"), style="bright_white on black", soft_wrap=True)
