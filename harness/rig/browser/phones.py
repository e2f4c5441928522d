"""The phones of a session as the rig sees them: invite them, cue them, and collect what they recorded."""

import io
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness.errors import Incomplete, import_extra
from harness.io.terminal import console, say, warn
from harness.rig.browser.link import OFFLINE_S
from harness.rig.browser.phone import Cue, Phone
from harness.rig.browser.private import Links
from harness.rig.recording import HadSound, Progress, Reading, listed
from harness.rig.specs import BrowserSettings

PHONE_SAMPLE_RATE = 48_000  # the usual one, for estimates of disk space
POLL_S = 0.05
LINKS = ".links.json"


class Phones:
    """With no names, every method does nothing and the `browser` extra is not needed."""

    def __init__(self, names: Sequence[str], settings: BrowserSettings, recordings: Path) -> None:
        self.names, self.settings = list(names), settings
        self.urls: dict[str, str] = {}
        self.examine: Callable[[Path], str] | None = None
        """Says what an uploaded file holds. Without it, the pages do not offer to use the phone's own app."""
        self.interrupted: dict[str, str] = {}
        """The phones that missed some of the last playback, and why."""
        self.unfinished: set[str] = set()
        """The phones that will be needed again even if the rig closes with no error."""
        self._phones = [Phone(name, recordings / name) for name in names]
        self._links = recordings / LINKS
        self._serving = ExitStack()

    def open(self) -> None:
        """Listen, and show the QR codes."""
        if not self._phones:
            return
        server = import_extra("harness.rig.browser.server", "browser")
        links = Links.load(self._links)
        for phone in self._phones:
            phone.token = links.token(phone.name)
        with ExitStack() as serving:
            site = serving.enter_context(server.serve(self._phones, self.settings, links.port, self.examine))
            links.port = site.port
            links.save(self._links)
            self.urls = {phone.name: f"{site.origin}/{phone.token}/" for phone in self._phones}
            for name, url in self.urls.items():
                _invite(name, url)
            if site.fingerprint:
                say(
                    f"Each phone will warn of this computer's certificate. Its SHA-256 is {site.fingerprint}."
                )
            self._serving = serving.pop_all()

    def close(self, *, finished: bool = True) -> None:
        """Tell the pages how the run ended, let their uploads finish, and stop listening."""
        with self._serving:
            for phone in self._phones:
                phone.ending = "finished" if finished and phone.name not in self.unfinished else "stopped"
            _wait(
                lambda: all(page.told_of_ending for phone in self._phones for page in phone.link.open_pages)
            )
            for phone in (phone for phone in self._phones if phone.busy):
                warn(f"Waiting for `{phone.name}` to finish sending its files. Ctrl-C gives them up.")
                _wait(partial(_is_idle, phone))

    def gather(self, names: Collection[str], lacking: Callable[[str], int] | None = None) -> None:
        """Wait until the phones among `names` are all ready at once. Raise if one stays away for `wait_s`.

        `lacking` counts the clips that a phone's files lack. It is asked again after each upload, and a phone
        that lacks none is not waited for.
        """
        phones = self._named(names)
        counted: dict[Phone, int] = {}
        for phone in phones:
            phone.lacking = None
            phone.expect()
        absent = [phone for phone in phones if not phone.link.was_opened]  # which were only just invited
        while True:
            sending = [phone for phone in phones if phone.busy]
            for phone in phones:
                if lacking and counted.get(phone) != len(phone.uploads):
                    counted[phone] = len(phone.uploads)
                    phone.lacking = lacking(phone.name)
                if phone.lacking == 0 and phone.app == "awaited":
                    phone.app = "unused"
            before, absent = absent, [phone for phone in phones if not phone.ready and phone.lacking != 0]
            for phone in (phone for phone in absent if phone not in before):
                self._announce_wait(phone)
            if not absent and not sending:
                return
            if not sending and any(phone.away_s > self.settings.wait_s for phone in absent):
                problems = listed({phone.name: phone.problem for phone in absent})
                raise Incomplete(
                    f"Not every phone was ready within {self.settings.wait_s:g} s. What was recorded is "
                    f"kept, and the links stay the same. Run the same command again.{problems}"
                )
            time.sleep(POLL_S)

    def using_apps(self) -> list[str]:
        """The phones whose own apps are recording, so that the run hears nothing until their files arrive."""
        return [phone.name for phone in self._phones if phone.app == "recording"]

    def ask_for_files(self, names: Collection[str]) -> list[str]:
        """Ask for the recordings of those phones whose apps are recording, and return their names."""
        asked = [phone for phone in self._named(names) if phone.app == "recording"]
        for phone in asked:
            phone.app = "awaited"
        return [phone.name for phone in asked]

    def wait_for(self, names: Collection[str]) -> None:
        """Wait for those of the phones that are away, unless they are lost."""
        for phone in self._named(names):
            if not self._ready_or_lost(phone):
                self._announce_wait(phone)
                _wait(partial(self._ready_or_lost, phone))

    def start(self, folder: Path, stem: str, names: Collection[str], *, is_check: bool) -> None:
        """Tell the phones to record, and wait for the first samples of all that are not lost."""
        cued = {
            phone: Cue(folder / phone.name, stem, is_check)
            for phone in self._named(names)
            if phone.app != "recording"
        }
        for phone, cue in cued.items():
            phone.cue = cue
        for phone, cue in cued.items():
            while not cue.parts and phone.app != "recording" and not self._is_lost(phone):
                self.wait_for([phone.name])
                time.sleep(POLL_S)
            cue.has_gap = not cue.parts

    def readings(self, had_sound: HadSound) -> list[Reading]:
        return [phone.reading(self.settings.wait_s, had_sound) for phone in self._phones if phone.cue]

    def show(self, progress: Progress) -> None:
        for phone in self._phones:
            phone.progress = progress

    def finish(self) -> dict[str, list[Path]]:
        """Tell the phones to stop, and wait for what they have yet to send."""
        cued = self._stop()
        for phone, cue in cued.items():
            if not _wait(partial(self._is_settled, phone, cue), OFFLINE_S):
                wait_s = self.settings.wait_s
                warn(f"Waiting up to {wait_s:g} s for `{phone.name}` to send the rest. Keep its page open.")
                _wait(partial(self._is_settled, phone, cue), wait_s)
        self.interrupted = {
            phone.name: phone.problem or "it missed some of the playback"
            for phone, cue in cued.items()
            if not cue.whole
        }
        return {phone.name: phone.end_cue() for phone in cued}

    def abandon(self) -> None:
        """End a playback early. Only the samples that are already on their way are waited for."""
        cued = self._stop()
        try:
            _wait(lambda: all(phone.problem or not cue.sender for phone, cue in cued.items()), OFFLINE_S)
        finally:
            for phone in self._phones:
                phone.end_cue()

    def _named(self, names: Collection[str]) -> list[Phone]:
        return [phone for phone in self._phones if phone.name in names]

    def _announce_wait(self, phone: Phone) -> None:
        warn(f"Waiting up to {self.settings.wait_s:g} s for `{phone.name}`: {phone.problem}.")

    def _is_lost(self, phone: Phone) -> bool:
        return phone.reading(self.settings.wait_s).lost

    def _ready_or_lost(self, phone: Phone) -> bool:
        return phone.ready or self._is_lost(phone)

    def _is_settled(self, phone: Phone, cue: Cue) -> bool:
        """Whether no more of a cue's samples will come. A page that closes takes its unsent ones along."""
        sender = cue.sender
        gone = sender is None or sender is not phone.link.holder or sender.report.state == "closed"
        return gone or self._is_lost(phone)

    def _stop(self) -> dict[Phone, Cue]:
        cued = {phone: phone.cue for phone in self._phones if phone.cue}
        for cue in cued.values():
            cue.playing = False
        return cued


def _is_idle(phone: Phone) -> bool:
    return not phone.busy


def _wait(condition: Callable[[], bool], limit_s: float = float("inf")) -> bool:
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
