"""The self-test's outcome: a file for a bug report, and a table for the terminal."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field
from rich import box
from rich.table import Table
from rich.text import Text

from harness.errors import InputError
from harness.io.storage import write_text
from harness.io.terminal import console, say, warn
from harness.rig.kinds import RecorderKind
from harness.selftest.checks import Check
from harness.selftest.heard import Heard

STYLES = {"passed": "green", "failed": "red", "not measured": "yellow"}


class RecorderOutcome(BaseModel):
    kind: RecorderKind
    device: str | None
    checks: list[Check]
    heard: Heard | None


class Outcome(BaseModel):
    """It holds figures and the names of the tested devices. It holds no audio, so nothing that was said."""

    content: Literal["ota-harness selftest"] = "ota-harness selftest"
    format: int = 1
    platform: str = Field(default_factory=platform.platform)
    versions: dict[str, str] = Field(
        default_factory=lambda: (
            {name: metadata.version(name) for name in ("ota-harness", "sounddevice")}
            | {"python": platform.python_version()}
        )
    )
    streams: list[dict[str, Any]] = []
    """Each attached device as it was opened, with the dropouts and the rate that were counted."""
    recorders: dict[str, RecorderOutcome] = {}
    stopped: str | None = None
    """Why the playback did not reach its end."""

    def having(self, verdict: str) -> list[str]:
        """The checks with this verdict, each with its recorder."""
        return [
            f"{check.name} of `{name}`"
            for name, recorder in self.recorders.items()
            for check in recorder.checks
            if check.verdict == verdict
        ]

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1) + "\n")

    def show(self) -> None:
        for name, recorder in self.recorders.items():
            say(f"\n{name}" + (" (simulated)" if recorder.kind == "simulate" else ""))
            table = Table(box=box.SIMPLE, show_header=False, show_edge=False)
            for check in recorder.checks:
                table.add_row(check.name, Text(check.verdict, STYLES[check.verdict]), Text(check.figure))
            console.print(table)
            for check in (check for check in recorder.checks if check.advice):
                warn(f"{check.name.capitalize()}: {check.advice}")


def claim(path: Path) -> None:
    """Replace an earlier self-test's file by one that passes nothing, or refuse if it is some other file."""
    blank = Outcome(stopped="The self-test has not finished.")
    if path.exists():
        with path.open("rb") as file:
            if blank.content.encode() not in file.read(60):
                raise InputError(f"{path} exists and is no self-test's file. Name another with --out.")
    try:
        blank.save(path)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Name another file with --out."
        ) from None
