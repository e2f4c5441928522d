"""The one console, so that messages and progress bars do not write over each other."""

import multiprocessing
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from harness.errors import Incomplete

T = TypeVar("T")

# Labels and file names are users' text, so brackets and colons in them are never markup.
console = Console(markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


def warn(message: str) -> None:
    console.print(message, style="yellow", soft_wrap=True)


def ask(instruction: str) -> None:
    """Wait until a person has followed an instruction."""
    _discard_typed()
    try:
        console.input(f"{instruction} Press Enter when ready. ", markup=False, emoji=False)
    except EOFError:
        raise Incomplete(
            f"{instruction} Nobody is there to confirm it. Run again at a terminal, or with --unattended."
        ) from None


def _discard_typed() -> None:
    """Drop keys that were pressed earlier, so that a stray Enter does not answer the next question."""
    if not sys.stdin.isatty():
        return
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` under a progress bar that disappears when they are done."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    in_worker = multiprocessing.parent_process() or threading.current_thread() is not threading.main_thread()
    if in_worker or not console.is_terminal:
        yield from items
        return
    with Progress(*columns, TimeRemainingColumn(), console=console, transient=True) as progress:
        yield from progress.track(items, total=total, description=description)
