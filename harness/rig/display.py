"""Progress and level meters, redrawn in place on a terminal and printed now and then in a log."""

import math
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from harness.io.terminal import console, say
from harness.rig.recording import CLIPPING_DB, Progress, Reading

REFRESH_S = 0.1
METER_RANGE_DB = 70
SILENT_DB = -150
BAR_WIDTH = 28
LOG_EVERY_S = 30


def describe_level(level_db: float) -> str:
    if level_db < SILENT_DB:
        return "silent"
    return "clipping" if level_db > CLIPPING_DB else f"{level_db:.0f} dBFS"


class Display:
    def __init__(self) -> None:
        self._live = Live(console=console, transient=True, auto_refresh=False)
        self._logged_at = time.monotonic()

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show_levels(self, heading: str, readings: Sequence[Reading]) -> None:
        self._live.update(Group(Text(heading), _meters(readings)), refresh=console.is_terminal)

    def show_take(self, progress: Progress, readings: Sequence[Reading]) -> None:
        title, left_s = progress.title, progress.total_s - progress.done_s
        left = f"{clock(left_s)} left"
        if progress.then_s:
            left += f", {clock(left_s + progress.then_s)} in all"
        if console.is_terminal:
            line = Table.grid(padding=(0, 2))
            line.add_row(Text(title), ProgressBar(progress.total_s, progress.done_s, width=BAR_WIDTH), left)
            self._live.update(Group(line, _meters(readings)), refresh=True)
        elif time.monotonic() - self._logged_at > LOG_EVERY_S:
            self._logged_at = time.monotonic()
            levels = [f"{r.recorder} {'down' if r.problem else describe_level(r.level_db)}" for r in readings]
            say(f"{title}: {', '.join([left, *levels])}")


def clock(seconds: float) -> str:
    minutes, rest = divmod(math.ceil(max(seconds, 0)), 60)
    return f"{minutes}:{rest:02}"


def _meters(readings: Sequence[Reading]) -> Table:
    table = Table.grid(padding=(0, 2))
    for reading in readings:
        colour = "red" if reading.problem or reading.level_db > CLIPPING_DB else "green"
        filled = max(reading.level_db + METER_RANGE_DB, 0)
        bar = ProgressBar(METER_RANGE_DB, filled, BAR_WIDTH, complete_style=colour, finished_style=colour)
        state = reading.problem or describe_level(reading.level_db)
        table.add_row(Text(f"  {reading.recorder}"), bar, Text(state, colour))
    return table
