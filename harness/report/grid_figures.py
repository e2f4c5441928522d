"""Draws a grid as curves and as a heat map."""

import math
from collections.abc import Sequence

import matplotlib
import numpy as np
from numpy.typing import NDArray

from harness.report import canvas, rate_figures
from harness.report.canvas import Canvas, Scale
from harness.report.grid import Grid, is_numeric, text_of
from harness.report.points import evenly, rows_of
from harness.results import wording

PANEL_IN = 1.2
DODGE_IN = 0.03
NUMBER_IN = 0.27
COLOUR_MAPS = {"attack_success": "Reds", "detection": "Blues", "clean_accuracy": "Greens"}


def curves(grid: Grid, names: Sequence[str]) -> Canvas:
    """A band of panels for every few of the lines in `names`. Equal curves lie side by side."""
    sheet, metrics = Canvas(), wording.main_metrics(rows_of(grid.points))
    columns, positions = canvas.columns(len(metrics), 0.45, 0.5), _positions(grid)
    ticks = {metric: rate_figures.ticks_for(metric, grid.points) for metric in metrics}
    for band in evenly(names, len(canvas.COLOURS)):
        styles = dict(zip(band, zip(canvas.COLOURS, canvas.MARKERS, strict=True), strict=False))
        sheet.legend(styles)
        sheet.titles([wording.TITLES[metric] for metric in metrics], columns)
        bottom = sheet.y + PANEL_IN
        for metric, (left, right) in zip(metrics, columns, strict=True):
            x, y = (
                Scale(0, 1, left + 0.12, right - 0.12),
                Scale(0, max(ticks[metric]), bottom, bottom - PANEL_IN),
            )
            sheet.y_ticks(y, ticks[metric], left, right)
            for number, (name, (colour, marker)) in enumerate(styles.items()):
                estimates = [each or (np.nan,) * 3 for each in grid.estimates(name, metric)]
                at, (middle, low, high) = (
                    x(positions) + DODGE_IN * (number - (len(band) - 1) / 2),
                    y(estimates).T,
                )
                sheet.lines(
                    list(np.stack([np.c_[at, low], np.c_[at, high]], 1)[~np.isnan(low)]), colour, alpha=0.45
                )
                sheet.lines([np.c_[at, middle]], colour, 1)
                sheet.dots(at, middle, colour, marker, 2.6)
            if asked := rate_figures.nominal(metric, grid.points):
                sheet.lines(
                    [[(left, y(asked)), (right, y(asked))]], canvas.INK, linestyles=rate_figures.DASHES
                )
            sheet.y = max(sheet.y, _x_labels(sheet, grid, x(positions), bottom, (left, right)))
        sheet.y += 0.12
    return sheet


def heat_map(grid: Grid, names: Sequence[str]) -> Canvas:
    """A panel for each metric, with a line of cells for each of `names`."""
    sheet, metrics = Canvas(), wording.main_metrics(rows_of(grid.points))
    labels = list(map(canvas.fitted, names))
    left_in = canvas.MARGIN_IN + max(map(canvas.width_in, labels))
    abreast = int((canvas.WIDTH_IN - left_in) / (NUMBER_IN * len(grid.values) + 0.3))
    bands = evenly(metrics, max(abreast, 1))
    columns = canvas.columns(max(map(len, bands)), left_in + 0.08, 0.2)
    for band in bands:
        sheet.titles([wording.TITLES[each] + " (%)" * (each != "false_accepts") for each in band], columns)
        ys = sheet.y + np.cumsum([0, *(canvas.height_in(label) + 0.05 for label in labels)])
        for label, middle in zip(labels, (ys[:-1] + ys[1:]) / 2, strict=True):
            sheet.text(left_in, middle, label, canvas.INK, ha="right")
        for metric, column in zip(band, columns, strict=False):
            xs = np.linspace(*column, len(grid.values) + 1)
            _cells(sheet, grid, names, metric, xs, ys)
            sheet.y = max(sheet.y, _x_labels(sheet, grid, (xs[:-1] + xs[1:]) / 2, ys[-1], column))
        sheet.y += 0.1
    return sheet


def _cells(sheet: Canvas, grid: Grid, names: Sequence[str], metric: str, xs: NDArray, ys: NDArray) -> None:
    shades = matplotlib.colormaps[COLOUR_MAPS.get(metric, "Oranges")]
    top = max(rate_figures.ticks_for(metric, grid.points)) if metric == "false_accepts" else 1
    boxes, colours = [], []
    for line, name in enumerate(names):
        for column, estimate in enumerate(grid.estimates(name, metric)):
            boxes.append(canvas.box(xs[column], ys[line], xs[column + 1], ys[line + 1]))
            colours.append(shades(estimate.value / top / 1.1) if estimate else canvas.RULE)
            label = wording.number(estimate.value, metric).rstrip("%") if estimate else ""
            if label and xs[1] - xs[0] >= max(0.22, canvas.width_in(label) + 0.02):
                ink = "white" if estimate and estimate.value / top > 0.65 else canvas.INK
                sheet.text(
                    xs[column : column + 2].mean(), ys[line : line + 2].mean(), label, ink, ha="center"
                )
    sheet.shapes(boxes, colours)


def _positions(grid: Grid) -> NDArray[np.float64]:
    """From 0 to 1. Values that grow by factors are spread on a log scale."""
    x = np.array(grid.values if is_numeric(grid.values) else range(len(grid.values)), dtype=float)
    if len(x) > 2 and x[0] > 0 and x[-1] >= 8 * x[0] and np.diff(x)[-1] > 2 * np.diff(x)[0]:
        x = np.log(x)
    return (x - x[0]) / (x[-1] - x[0]) if len(x) > 1 else np.array([0.5])


def _x_labels(sheet: Canvas, grid: Grid, xs: NDArray, top: float, column: tuple[float, float]) -> float:
    """Write the axis's values and name under a panel, and return where they end.

    Names that do not fit side by side are turned upright. Of those that still do not, some are left out.
    """
    labels, room = list(map(text_of, grid.values)), np.diff(xs).min(initial=column[1] - column[0])
    upright = not is_numeric(grid.values) and max(map(canvas.width_in, labels)) + 0.05 > room
    labels = [canvas.fitted(label, 2.6) for label in labels]
    along, across = (canvas.height_in, canvas.width_in) if upright else (canvas.width_in, canvas.height_in)
    free = -math.inf
    for x, label in zip(xs, labels, strict=True):
        if x - along(label) / 2 >= free:
            sheet.text(x, top + 0.05, label, ha="center", va="top", rotation=90 * upright)
            free = x + along(label) / 2 + (0 if upright else 0.05)
    title, bottom = (
        canvas.fitted(grid.axis, column[1] - column[0] + 0.1),
        top + 0.08 + max(map(across, labels)),
    )
    sheet.text(sum(column) / 2, bottom, title, ha="center", va="top")
    return bottom + canvas.height_in(title)
