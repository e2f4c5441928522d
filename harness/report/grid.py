"""Shows a grid of conditions as curves, as a heat map, and as the range in which an attack works."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from harness.report import canvas, rate_figures
from harness.report.table import Cell, Table
from harness.results import Results, Row, wording
from harness.rig.kinds import DIGITAL

WORKS_FROM = 0.5
MAX_LINES = 6
MAX_PANEL_ROWS = 3
Coordinate = float | str


@dataclass(frozen=True)
class Grid:
    """The rows of one target, attack and detector, as lines along one axis."""

    axis: str
    values: list[Coordinate]
    lines: dict[str, dict[Coordinate, Row]]
    """A line for each combination of recorder and other axes, holding its row at each value of `axis`."""

    @property
    def rows(self) -> list[Row]:
        return [row for line in self.lines.values() for row in line.values()]

    @property
    def curves_left_out(self) -> int:
        return max(0, len(self.lines) - MAX_LINES * MAX_PANEL_ROWS)


def grids(results: Results) -> list[Grid]:
    places = {name: place for name, place in results.conditions.items() if place}
    rows = [row for row in results.rows if row.condition in places and row.recorder != DIGITAL]
    if not rows:
        return []
    axes = {
        axis: list(dict.fromkeys(place[axis] for place in places.values()))
        for axis in places[rows[0].condition]
    }

    def merit(axis: str) -> tuple[bool, bool, bool, int]:
        return len(axes[axis]) > 1, axis == "distance_m", _is_numeric(axes[axis]), len(axes[axis])

    along = max(axes, key=merit)
    values = sorted(axes[along]) if _is_numeric(axes[along]) else axes[along]
    others = [axis for axis in axes if axis != along and len(axes[axis]) > 1]
    with_recorder = bool(wording.varying(rows, ["recorder"])) or not others
    found = []
    for group in wording.grouped(rows, ["target", "attack", "detector"]):
        lines: dict[str, dict[Coordinate, Row]] = {}
        for row in group:
            place = places[row.condition]
            name = [row.recorder] * with_recorder + [f"{axis}={_text(place[axis])}" for axis in others]
            lines.setdefault(" ".join(name), {})[place[along]] = row
        found.append(Grid(along, values, lines))
    return found


def curves(grid: Grid) -> Figure:
    names = list(grid.lines)[: MAX_LINES * MAX_PANEL_ROWS]
    size = math.ceil(len(names) / math.ceil(len(names) / MAX_LINES))
    bands = [names[start : start + size] for start in range(0, len(names), size)]
    metrics = wording.main_metrics(grid.rows)
    legend_in = 0.6 + 0.9 * canvas.text_width_in([canvas.short(name) for name in names])
    figure, panels = canvas.panels(len(bands), len(metrics), 1.9, right_in=legend_in)
    x = np.array(grid.values if _is_numeric(grid.values) else range(len(grid.values)), dtype=float)
    for band, row_of_panels in zip(bands, panels, strict=True):
        colours = dict(zip(band, canvas.COLOURS, strict=False))
        for axes, metric in zip(row_of_panels, metrics, strict=True):
            for name in band:
                rates = [getattr(grid.lines[name][value], metric) for value in grid.values]
                rate, low, high = np.array([(each.rate, each.low, each.high) for each in rates], float).T
                axes.fill_between(x, low, high, color=colours[name], alpha=0.1, linewidth=0)
                axes.plot(x, rate, "o-", color=colours[name], markersize=3.5, linewidth=1.4, clip_on=False)
            if x[0] > 0 and x[-1] >= 8 * x[0] and len(x) > 2 and np.diff(x)[-1] > 2 * np.diff(x)[0]:
                axes.set_xscale("log")
                axes.minorticks_off()
            step = math.ceil(len(x) / 7)
            axes.set_xticks(x[::step], [canvas.short(_text(value), 10) for value in grid.values[::step]])
            axes.set_xlabel(grid.axis)
            rate_figures.rate_axis(axes, metric, grid.rows)
        handles = [Line2D([], [], color=colours[name], marker="o", markersize=3.5) for name in band]
        labels = [canvas.short(name) for name in band]
        row_of_panels[-1].legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    return figure


def heat_map(grid: Grid) -> Figure:
    cells = {(name, _text(value)): line[value] for name, line in grid.lines.items() for value in grid.values}
    return rate_figures.heat_map(cells, grid.axis)


def reach(all_grids: Sequence[Grid]) -> Table:
    """For each line, the values at which the attack succeeds on at least half of its clips, and on fewer."""
    lines: list[dict[str, Cell]] = []
    for grid in all_grids:
        first = grid.rows[0]
        if first.attack and first.detector == all_grids[0].rows[0].detector:
            for name, line in grid.lines.items():
                rates = {value: line[value].attack_success.rate for value in grid.values}
                works = {value: None if rate is None else rate >= WORKS_FROM for value, rate in rates.items()}
                lines.append({"Target": first.target, "Attack": first.attack, "Setting": name})
                lines[-1][f"Works at {grid.axis}"] = _ranges(works, True)
                lines[-1][f"Fails at {grid.axis}"] = _ranges(works, False)
    return Table("reach", lines)


def _ranges(verdicts: dict[Coordinate, bool | None], wanted: bool) -> str:
    runs = [list(values) for verdict, values in groupby(verdicts, verdicts.get) if verdict is wanted]
    parts = [
        f"{_text(run[0])} to {_text(run[-1])}"
        if len(run) > 1 and _is_numeric(run)
        else ", ".join(map(_text, run))
        for run in runs
    ]
    return ", ".join(parts) or "none"


def _is_numeric(values: Sequence[Coordinate]) -> bool:
    return not any(isinstance(value, str) for value in values)


def _text(value: Coordinate) -> str:
    return value if isinstance(value, str) else f"{value:g}"
