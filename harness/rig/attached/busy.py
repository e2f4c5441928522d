"""Sound cards that another program holds, as Linux reports them.

PortAudio leaves a card out of its list if it cannot open it. The card would then seem unplugged, and a part
of its name could pick another device.
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from harness.io.terminal import say

PROC = Path("/proc")
RELEASE_S = 7.0  # PulseAudio and PipeWire let a card go 5 s after its last sound
POLL_S = 0.1


@dataclass(frozen=True)
class BusyCard:
    name: str
    """As PortAudio will name it once it is free. It ends with the address."""
    kind: str  # input or output
    address: str  # such as (hw:1,0)
    holder: str

    def is_device(self, name: str, kind: str) -> bool:
        return name.endswith(self.address) and kind == self.kind


def busy_cards() -> list[BusyCard]:
    """The inputs and outputs with no free stream. There are none on a system without ALSA."""
    cards = []
    for folder in sorted(PROC.glob("asound/card[0-9]*/pcm[0-9]*[pc]")):
        with suppress(OSError, KeyError):  # it was unplugged meanwhile
            info = _fields(folder / "info")
            if info["subdevices_avail"] == "0":
                address = f"(hw:{info['card']},{info['device']})"
                kind = "output" if info["stream"] == "PLAYBACK" else "input"
                cards.append(BusyCard(f"{_name(info)} {address}", kind, address, _holder(folder)))
    return cards


def wait_for_release(name: str, kind: str) -> None:
    """Return when no other program holds this device, or when a sound server would have let it go."""

    def holder() -> str | None:
        return next((card.holder for card in busy_cards() if card.is_device(name, kind)), None)

    if program := holder():
        say(f"Waiting for {program} to release `{name}`.")
        deadline = time.monotonic() + RELEASE_S
        while holder() and time.monotonic() < deadline:
            time.sleep(POLL_S)


def _fields(path: Path) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) *: *(.*)$", path.read_text("utf-8", "replace"), re.MULTILINE))


def _name(info: dict[str, str]) -> str:
    """The card's name and then the stream's, less the opening words that repeat the card's."""
    listing = (PROC / "asound/cards").read_text("utf-8", "replace")
    card = dict(re.findall(r"^ ?(\d+) \[.*\]: .*? - (.*)$", listing, re.MULTILINE))[info["card"]]
    own_words = dropwhile(lambda word: word in (*card.split(), "-"), info["name"].split())
    return f"{card}: {' '.join(own_words) or '-'}"


def _holder(folder: Path) -> str:
    try:
        pid = _fields(folder / "sub0/status")["owner_pid"]
        return (PROC / pid / "comm").read_text("utf-8", "replace").strip()
    except (OSError, KeyError):  # it runs outside this container, or has not set its stream up yet
        return "another program"
