"""Draws attack success for each recorder, as in the paper's Figure 7, beside detection and false alarms."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from harness.report import canvas
from harness.results import Rate, Row, wording

MAX_BARS_SIDE_BY_SIDE = 12
MAX_BARS = 48
MAX_NUMBERED_CELLS = 150
MAX_TICKS = 60
COLOUR_MAPS = {
    "attack_success": "Reds",
    "detection": "Blues",
    "false_alarm": "Oranges",
    "clean_accuracy": "Greens",
}


def by_device(rows: Sequence[Row]) -> Figure:
    """Bars for one detector's rows, or a heat map when there are too many."""
    keys = wording.varying(rows, ["target", "attack", "condition"]) or ["target", "attack"]
    cells = {(wording.row_name(row, keys) or "no attack", row.recorder): row for row in rows}
    groups, recorders = _axes_of(cells)
    lacks_colours = len(recorders) > len(canvas.COLOURS) + 1
    if len(cells) > MAX_BARS or len(groups) > MAX_BARS_SIDE_BY_SIDE or lacks_colours:
        return heat_map(cells, "recorder")
    metrics, colours = wording.main_metrics(rows), canvas.colours(recorders)
    stacked = len(cells) > MAX_BARS_SIDE_BY_SIDE
    shape = (len(metrics), 1, 1.5) if stacked else (1, len(metrics), 2.2)
    figure, grid = canvas.panels(*shape, legend=recorders)
    room = int((10 if stacked else 3) / len(groups) / canvas.CHARACTER_IN)
    names = ["\n".join(canvas.short(part, room) for part in group.split(" / ", 2)) for group in groups]
    width = 0.8 / max(len(recorders), 2)
    centres = {
        cell: groups.index(cell[0]) + (recorders.index(cell[1]) - (len(recorders) - 1) / 2) * width
        for cell in cells
    }
    for axes, metric in zip(chain(*grid), metrics, strict=True):
        rates = {cell: getattr(row, metric) for cell, row in cells.items()}
        _bars(axes, [(centres[cell], rate, colours[cell[1]]) for cell, rate in rates.items()], width)
        axes.set_xlim(-0.5, len(groups) - 0.5)
        axes.set_xticks(range(len(groups)), names)
        rate_axis(axes, metric, rows)
    canvas.add_legend(figure, {name: Patch(color=colours[name]) for name in recorders})
    return figure


def rate_axis(axes: Axes, metric: str, rows: Sequence[Row]) -> None:
    """Set a percent axis and a title. False alarms get their own scale, and a line at the nominal rate."""
    top = 100
    if metric == "false_alarm":
        asked = rows[0].false_alarm_rate or 0
        highest = max(asked, *(row.false_alarm.high or 0 for row in rows))
        top = next(top for top in (20, 40, 60, 100) if 100 * highest <= top)
        axes.axhline(asked, color=canvas.INK, linewidth=0.8, linestyle=(0, (4, 3)))
    canvas.percent_ticks(axes.yaxis, top // 4, top)
    axes.set_ylim(0, top / 98)
    axes.set_title(wording.TITLES[metric], fontweight="bold")


def _bars(axes: Axes, bars: Sequence[tuple[float, Rate, str]], width: float) -> None:
    measured = []
    for x, rate, colour in bars:
        if rate.n:
            measured.append((x, rate.rate, rate.low, rate.high, colour))
        else:
            axes.text(x, 0.01, wording.NOTHING, rotation=90, ha="center", va="bottom", color=canvas.MUTED)
    if measured:
        centres, heights, lows, highs, colours = zip(*measured, strict=True)
        axes.bar(centres, heights, 0.9 * width, color=colours)
        axes.vlines(centres, lows, highs, color=canvas.INK, linewidth=0.9)


def heat_map(cells: Mapping[tuple[str, str], Row], x_title: str) -> Figure:
    """One panel for each rate. `cells` has a row of results for each pair of y and x names."""
    ys, xs = _axes_of(cells)
    metrics = wording.main_metrics(list(cells.values()))
    y_names = [canvas.short(name) for name in ys]
    left_in = 0.25 + canvas.text_width_in(y_names)
    figure, [panels] = canvas.panels(1, len(metrics), min(0.27 * len(ys) + 0.2, 11), left_in=left_in)
    y_places, x_places = ({name: place for place, name in enumerate(names)} for names in (ys, xs))
    for axes, metric in zip(panels, metrics, strict=True):
        values = np.full((len(ys), len(xs)), np.nan)
        for (y, x), row in cells.items():
            values[y_places[y], x_places[x]] = getattr(row, metric).rate
        axes.set_facecolor(canvas.RULE)
        axes.pcolormesh(values, cmap=COLOUR_MAPS[metric], vmin=0, vmax=1.1)
        if values.size <= MAX_NUMBERED_CELLS and len(xs) <= 10 and len(ys) <= MAX_TICKS:
            _number(axes, values)
        panel_in = axes.get_position().width * canvas.WIDTH_IN
        x_step, y_step = math.ceil(len(xs) / 8), math.ceil(len(ys) / MAX_TICKS)
        room = max(4, int(panel_in / len(xs[::x_step]) / canvas.CHARACTER_IN))
        axes.set_xticks(np.arange(len(xs))[::x_step] + 0.5, [canvas.short(x, room) for x in xs[::x_step]])
        shown = slice(None, None, y_step) if axes is panels[0] else slice(0)
        axes.set_yticks(np.arange(len(ys))[shown] + 0.5, y_names[shown])
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        axes.set_xlabel(canvas.short(x_title))
        axes.set_title(f"{wording.TITLES[metric]} (%)", fontweight="bold")
    return figure


def _number(axes: Axes, values: np.ndarray) -> None:
    for (y, x), value in np.ndenumerate(values):
        if not np.isnan(value):
            text, colour = wording.percent(value)[:-1], "white" if value > 0.65 else canvas.INK
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=colour, size=8)


def _axes_of(cells: Mapping[tuple[str, str], Row]) -> tuple[list[str], list[str]]:
    return list(dict.fromkeys(y for y, _ in cells)), list(dict.fromkeys(x for _, x in cells))
