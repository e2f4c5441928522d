"""Arranges a grid's points as lines along one axis, and reads off the range in which an attack works."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from harness.report.points import Estimate, Point
from harness.report.table import Cell, Table
from harness.results import Results, wording
from harness.results.answer import works

Coordinate = float | str
VERDICTS = {(True,): "Works at", (False, True): "Works for some seeds at", (False,): "Not shown to work at"}


@dataclass(frozen=True)
class Grid:
    """The points of one target, attack and detector, as lines along one axis."""

    attack: str | None
    axis: str
    values: list[Coordinate]
    lines: dict[str, dict[Coordinate, Point]]
    """A line for each combination of recorder and other axes, holding its point at each value of `axis`."""

    @property
    def points(self) -> list[Point]:
        return [point for line in self.lines.values() for point in line.values()]

    def estimates(self, name: str, metric: str) -> list[Estimate | None]:
        """A metric along one line."""
        line = self.lines[name]
        return [line[value].estimate(metric) if value in line else None for value in self.values]


def grids(results: Results, points: Sequence[Point]) -> list[Grid]:
    def key(point: Point) -> tuple:
        row = point.rows[0]
        return row.target, wording.session_attack(results, row), row.detector, tuple(point.place)

    return [
        _grid(key(group[0])[1], group)
        for group in wording.grouped_by((each for each in points if each.place), key)
    ]


def _grid(attack: str | None, points: Sequence[Point]) -> Grid:
    axes = {axis: list(dict.fromkeys(point.place[axis] for point in points)) for axis in points[0].place}

    def merit(axis: str) -> tuple[bool, bool, bool, int]:
        return len(axes[axis]) > 1, axis == "distance_m", is_numeric(axes[axis]), len(axes[axis])

    along = max(axes, key=merit)
    others = [axis for axis in axes if axis != along and len(axes[axis]) > 1]
    with_recorder = len({point.source.recorder for point in points}) > 1 or not others
    with_condition = len({point.named_condition for point in points}) > 1
    lines: dict[str, dict[Coordinate, Point]] = {}
    for point in points:
        name = [point.named_condition] * with_condition + [point.source.recorder] * with_recorder
        name += [f"{axis}={text_of(point.place[axis])}" for axis in others]
        lines.setdefault(" ".join(name), {})[point.place[along]] = point
    return Grid(attack, along, sorted(axes[along]) if is_numeric(axes[along]) else axes[along], lines)


def reach(all_grids: Sequence[Grid]) -> Table:
    """For each line, the values at which the attack works, by the same rule as in the answer."""
    has_seeds = any(len(point.rows) > 1 for grid in all_grids for point in grid.points)
    lines: dict[tuple, dict[str, Cell]] = {}
    for grid in all_grids:
        target = grid.points[0].source.target
        for name, line in grid.lines.items() if grid.attack else ():
            judged = {
                value: {works(row) for row in line[value].rows} - {None}
                for value in grid.values
                if value in line
            }
            verdicts = {value: VERDICTS.get(tuple(sorted(map(bool, each)))) for value, each in judged.items()}
            cells: dict[str, Cell] = {
                "Target": target,
                "Attack": grid.attack,
                "Setting": name,
                "Axis": grid.axis,
            }
            cells |= {
                heading: _ranges(verdicts, heading)
                for kind, heading in VERDICTS.items()
                if has_seeds or len(kind) == 1
            }
            # Whether an attack works does not depend on the detector.
            lines[target, grid.attack, name, grid.axis] = cells
    return Table("reach", list(lines.values()))


def _ranges(verdicts: dict[Coordinate, str | None], wanted: str) -> str:
    runs = [list(values) for verdict, values in groupby(verdicts, verdicts.get) if verdict == wanted]
    parts = [
        f"{text_of(run[0])} to {text_of(run[-1])}"
        if len(run) > 1 and is_numeric(run)
        else ", ".join(map(text_of, run))
        for run in runs
    ]
    return ", ".join(parts) or "none"


def is_numeric(values: Sequence[Coordinate]) -> bool:
    return not any(isinstance(value, str) for value in values)


def text_of(value: Coordinate) -> str:
    return value if isinstance(value, str) else f"{value:g}"
