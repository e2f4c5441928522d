"""A closed device, which takes no samples: what a session says under `log:`, and the reading of its log."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

from pydantic import Field

from harness.errors import InputError
from harness.io.yaml import AnyPath, suggest
from harness.models.stream import WakeSpec

MAX_BYTES = 100_000_000
TIME_NAMES = ("time", "timestamp", "time_s", "seconds", "ts", "t")
UNITS_S = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
MIN_WAKES = 5
"""No log is matched on fewer wakes at the wake word."""
MIN_LEEWAY_S = 0.25
DISORDER_S = 2.0
"""Lines may be out of order by this much before the clock counts as having jumped."""

Line = tuple[int, dict[str, object]]
"""A line's number, and its values by their names in lower case."""


@dataclass(frozen=True)
class Logged:
    """A log's times, in seconds on the device's clock."""

    wakes_s: list[float]
    """In order, with at least `refractory_s` between two."""
    first_s: float
    last_s: float
    """The times of its first and last lines, whether or not they are wakes."""


class WakeLog(WakeSpec):
    """A device such as a smart speaker, which shows nothing but a log of the times at which it woke."""

    path: AnyPath
    """The log, as CSV or JSON lines. It need not exist before the takes are played."""
    beside: str | None = None
    """The recorder that stands beside the device. Absent means the session's only one."""
    time: str | None = None
    """The column or key with each line's time: a number, or a date and time as in ISO 8601."""
    unit: Literal["s", "ms", "us", "ns"] = "s"
    """The unit of a time that is a number."""
    where: dict[str, str] = Field({})
    """The values that make a line a wake, as in `{event: wake}`. Absent means that every line is one."""

    @property
    def leeway_s(self) -> float:
        """How far the time from a word to its line in the log may vary."""
        return max(self.max_latency_s, MIN_LEEWAY_S)

    def read(self) -> Logged:
        times, wakes_s, where = [], [], {name.lower(): value.lower() for name, value in self.where.items()}
        for number, values in self._lines():
            times.append((number, time_s := self._time_s(number, values)))
            if all(_text(values.get(name)).lower() == value for name, value in where.items()):
                wakes_s.append(time_s)
        if not wakes_s:
            picked = f" None of its {len(times)} lines fits `where`." if times else ""
            raise InputError(f"{self.path} holds no wake, so it cannot be matched to the recordings.{picked}")
        self._check_order(times)
        events_s: list[float] = []
        for time_s in sorted(set(wakes_s)):
            if not events_s or time_s - events_s[-1] >= self.refractory_s:
                events_s.append(time_s)
        return Logged(events_s, min(time_s for _, time_s in times), max(time_s for _, time_s in times))

    def _lines(self) -> Iterator[Line]:
        if self.path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{self.path} is over the limit of {MAX_BYTES // 10**6} MB. Keep the test's part."
            )
        stored = self.path.read_bytes()
        try:
            text = stored.decode(json.detect_encoding(stored))
            yield from self._objects(text) if text.lstrip().startswith("{") else self._rows(text)
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"{self.path} is neither CSV nor JSON lines in Unicode: {error}.") from None

    def _objects(self, text: str) -> Iterator[Line]:
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if not line.strip():
                continue
            try:
                yield number, {name.lower(): value for name, value in json.loads(line).items()}
            except (ValueError, AttributeError, RecursionError):
                raise InputError(f"{self.path}:{number}: this line is not one JSON object.") from None

    def _rows(self, text: str) -> Iterator[Line]:
        """The header is the first line that names the time, since a title or comments may come before it."""
        lines = io.StringIO(text, newline="").readlines()
        names = ({name.strip('" \r\n') for name in re.split("[,;\t]", line.lower())} for line in lines)
        skipped = next((place for place, each in enumerate(names) if each & set(self._time_names)), 0)
        delimiter = max(",;\t", key="".join(lines[skipped : skipped + 1]).count)
        reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = (cells for row in reader if any(cells := [cell.strip() for cell in row]))
        header = [name.lower() for name in next(rows, [])]
        for cells in rows:
            if any(cells[len(header) :]):
                raise InputError(f"{self.path}:{skipped + reader.line_num}: more cells than the header has.")
            yield skipped + reader.line_num, dict(zip(header, cells, strict=False))

    @property
    def _time_names(self) -> tuple[str, ...]:
        return (self.time.lower(),) if self.time else TIME_NAMES

    def _time_s(self, number: int, values: dict[str, object]) -> float:
        names = self._time_names
        if (name := next(filter(values.__contains__, names), None)) is None:
            raise InputError(
                f"{self.path}:{number}: there is no `{names[0]}`. "
                f"Name the time's column or key under `time`. {suggest(names[0], list(values))}"
            )
        text = _text(values[name])
        with suppress(ValueError):
            if math.isfinite(time := float(text.replace(",", "."))):
                return time * UNITS_S[self.unit]
        with suppress(ValueError):
            # Only differences matter, so a time with no zone may as well be in UTC.
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        raise InputError(
            f"{self.path}:{number}: `{text:.40}` is not a time. Give a number, or a date and time "
            "such as 2027-01-31T09:30:00.250."
        )

    def _check_order(self, times: list[tuple[int, float]]) -> None:
        """A log may list the newest line first, but a clock that starts anew would mix two stretches up."""
        steps = [(number, after_s - before_s) for (_, before_s), (number, after_s) in pairwise(times)]
        forwards = [number for number, step_s in steps if step_s > DISORDER_S]
        backwards = [number for number, step_s in steps if step_s < -DISORDER_S]
        if forwards and backwards:
            raise InputError(
                f"{self.path}:{min(backwards, forwards, key=len)[0]}: the clock jumps back here, as after a "
                "restart. Keep only the lines of one stretch, or shift the others' times."
            )


def _text(value: object) -> str:
    return value.strip() if isinstance(value, str) else json.dumps(value)
