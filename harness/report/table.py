"""A table that is shown on the page and exported as CSV."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness.io.tables import write_csv
from harness.results import Rate, wording
from harness.results.grid import Spread
from harness.results.wakes import FalseAccepts

BOUNDS = {None: "", "at least": "\u2265 ", "at most": "\u2264 "}


@dataclass(frozen=True)
class Number:
    """A number that is unrounded in CSV, and rounded by a format such as `.1f` everywhere else."""

    value: float | None
    rounding: str = "g"
    bound: str | None = None
    """`at least` or `at most`, if the value is only the end of what could be measured."""

    def __str__(self) -> str:
        return (
            wording.NOTHING if self.value is None else BOUNDS[self.bound] + format(self.value, self.rounding)
        )


@dataclass(frozen=True)
class Mean:
    """One metric over several seeds."""

    spread: Spread
    metric: str


Cell = str | Number | Rate | FalseAccepts | Mean | None
"""None is a figure that does not apply to its row."""


@dataclass(frozen=True)
class Table:
    name: str
    rows: list[dict[str, Cell]]
    """Each row's cells, by their column's heading."""

    def write(self, path: Path) -> None:
        flat = [_flatten(row) for row in self.rows]
        empty = dict.fromkeys(column for row in flat for column in row)
        write_csv(path, list(empty), (empty | row for row in flat))


def shown(cell: Rate | FalseAccepts | Mean | None) -> wording.Shown | None:
    """A figure in its three parts. Over seeds, they are `94% ± 3`, `n=5` and `(90 to 97)`."""
    if not isinstance(cell, Mean):
        return wording.shown(cell)
    spread = cell.spread
    if not spread.n:
        return None
    mean = wording.number(spread.mean, cell.metric)
    if spread.n == 1:
        return wording.Shown(mean, "n=1", "")
    sd, low, high = (
        wording.number(each, cell.metric).rstrip("%") for each in (spread.sd, spread.min, spread.max)
    )
    return wording.Shown(f"{mean} \u00b1 {sd}", f"n={spread.n}", f"({low} to {high})")


def _flatten(row: dict[str, Cell]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for heading, cell in row.items():
        column = re.sub(r"\W+", "_", heading.lower()).strip("_")
        if isinstance(cell, str):
            flat[column] = cell
        elif isinstance(cell, Number):
            flat |= {column: cell.value} | ({f"{column}_bound": cell.bound} if cell.bound else {})
        elif cell:
            parts = cell.spread if isinstance(cell, Mean) else cell
            flat |= {f"{column}_{part}": value for part, value in parts if part != "values"}
    return flat
