"""Draws what a threshold trades: a detector's scores and ROC curves, and a wake word's two kinds of error."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from harness.report import canvas, rate_figures
from harness.report.canvas import Canvas, Scale
from harness.results import Row, wording
from harness.results.answer import works
from step.metrics import roc

BINS = 48
STRIP_IN = 0.36
TILE_IN = 1.0
MAX_TILES_ABREAST = 5
PERCENT = rate_figures.percent_ticks(1)
Scores = Mapping[tuple[str, str | None], Sequence[float]]
"""The scores of successful attacks, by recorder and attack. Those of clean clips have the attack None."""


def distributions(rows: Sequence[Row], scores: Scores) -> Canvas:
    """A strip for each recorder, with clean clips below the line and successful attacks stacked above it."""
    sheet, thresholds = Canvas(), {row.recorder: row.threshold for row in rows}
    colours = {None: canvas.GREY} | {name: colour for name, colour in _colours(rows).items() if name}
    drawn = {attack for _, attack in scores}
    sheet.legend(
        {
            f"{name}, successful" if name else "clean": (colour, "s")
            for name, colour in colours.items()
            if name in drawn
        }
        | {"threshold": (canvas.INK, "|")}
    )
    labels = list(map(canvas.fitted, thresholds))
    left_in = canvas.MARGIN_IN + max(map(canvas.width_in, labels))
    edges = np.histogram_bin_edges(
        np.concatenate([*scores.values(), [each for each in thresholds.values() if each is not None]]), BINS
    )
    x, top = Scale(edges[0], edges[-1], left_in + 0.25, canvas.WIDTH_IN - 0.3), sheet.y
    steps = x(np.repeat(edges, 2))
    for label, (recorder, threshold) in zip(labels, thresholds.items(), strict=True):
        middle = sheet.y + max(STRIP_IN, canvas.height_in(label) + 0.05) / 2
        sheet.text(left_in, middle, label, canvas.INK, ha="right")
        sheet.lines([[(x.start_in, middle), (x.end_in, middle)]], canvas.RULE, zorder=0)
        # The square root keeps a single misjudged clip visible beside a tall peak.
        heights = np.sqrt([np.histogram(scores.get((recorder, name), []), edges)[0] for name in colours])
        stacked = np.cumsum(heights[1:], axis=0)[::-1]
        outlines = [heights[0] / max(heights[0].max(), 1), *(-stacked / stacked.max(initial=1))]
        sheet.shapes(
            [np.c_[steps, middle + 0.44 * STRIP_IN * np.pad(np.repeat(each, 2), 1)] for each in outlines],
            [canvas.GREY, *list(colours.values())[:0:-1]],
        )
        if threshold is not None:
            sheet.lines([[(x(threshold), middle + side * STRIP_IN) for side in (-0.44, 0.44)]], canvas.INK, 1)
        sheet.y = 2 * middle - sheet.y
    marks = MaxNLocator(6).tick_values(edges[0], edges[-1])
    sheet.x_ticks(x, {mark: f"{mark:g}" for mark in marks if edges[0] <= mark <= edges[-1]}, top, sheet.y)
    sheet.text((x.start_in + x.end_in) / 2, sheet.y + 0.26, "Score (higher is more suspicious)", ha="center")
    sheet.y += 0.33
    return sheet


def roc_curves(rows: Sequence[Row], scores: Scores) -> Canvas:
    """A tile for each recorder. Each curve is thinner than the last, so that equal ones show."""
    sheet, colours = Canvas(), _colours(rows)
    working = list(filter(has_roc, rows))
    drawn = [attack for attack in colours if any(row.attack == attack for row in working)]
    sheet.legend({str(attack): (colours[attack], "o") for attack in drawn})
    for group, x, y in _tiles(sheet, working, ("False alarms", PERCENT), ("Detection", PERCENT)):
        for row in group:
            curve = roc(scores.get((row.recorder, None), []), scores.get((row.recorder, row.attack), []))
            if curve and row.false_alarm.rate is not None and row.detection.rate is not None:
                layer = drawn[::-1].index(row.attack)
                sheet.lines(
                    [np.c_[x(curve.false_alarm), y(curve.detection)]], colours[row.attack], 0.9 + 1.3 * layer
                )
                sheet.dots(
                    x(row.false_alarm.rate), y(row.detection.rate), colours[row.attack], "o", 3.5 + 2 * layer
                )
    return sheet


def has_roc(row: Row) -> bool:
    return bool(works(row) and row.detection.n and row.false_alarm.n)


def trade_off(rows: Sequence[Row]) -> Canvas:
    """A tile for each recorder, of false rejects against false accepts, with a dot at its threshold."""
    sheet = Canvas()
    rates = [point.per_hour for row in rows for point in row.trade_off if point.per_hour]
    rates += [rate for row in rows if (rate := wording.value(row, "false_accepts"))]
    first, last = math.floor(math.log10(min(rates, default=1))), math.ceil(math.log10(max(rates, default=1)))
    # A log scale has no zero, which therefore stands one step to the left of it.
    step = math.ceil((last - first) / 2) or 1
    ticks = {float(first - step): "0"} | {
        float(power): wording.amount(10.0**power) for power in range(first, last + step, step)
    }

    # Of the thresholds with no false accept, only the lowest is of any use.
    curves = {
        row.recorder: row.trade_off[max(sum(not each.per_hour for each in row.trade_off) - 1, 0) :]
        for row in rows
    }
    highest = max(
        max(curves[row.recorder][0].false_reject, wording.value(row, "false_reject") or 0) for row in rows
    )
    rejects_axis = "False rejects", rate_figures.percent_ticks(highest)

    def place(per_hour: float | None) -> float:
        return math.log10(per_hour) if per_hour else first - step

    for [row], x, y in _tiles(sheet, rows, ("False accepts an hour", ticks), rejects_axis, 4):
        corners = np.repeat(
            [(x(place(each.per_hour)), y(each.false_reject)) for each in curves[row.recorder]], 2, 0
        )
        sheet.lines([np.c_[corners[1:, 0], corners[:-1, 1]]], canvas.COLOURS[0], 1.1)
        if (rejects := wording.value(row, "false_reject")) is not None:
            sheet.dots(x(place(wording.value(row, "false_accepts"))), y(rejects), canvas.COLOURS[0], "o", 4)
    return sheet


def _tiles(
    sheet: Canvas,
    rows: Sequence[Row],
    x_axis: tuple[str, Mapping[float, str]],
    y_axis: tuple[str, Mapping[float, str]],
    most: int = MAX_TILES_ABREAST,
) -> Iterator[tuple[list[Row], Scale, Scale]]:
    """Draw a tile for each recorder, and yield its rows and scales. An axis is a title and its ticks."""
    groups, (x_title, x_ticks), (y_title, y_ticks) = wording.grouped(rows, ["recorder"]), x_axis, y_axis
    abreast = math.ceil(len(groups) / math.ceil(len(groups) / most))
    columns = canvas.columns(max(abreast, 4), 0.6, 0.3)[:abreast]
    for start in range(0, len(groups), abreast):
        band = groups[start : start + abreast]
        sheet.titles([group[0].recorder for group in band], [(left, right + 0.18) for left, right in columns])
        top, bottom = sheet.y, sheet.y + TILE_IN
        sheet.text(0.1, (top + bottom) / 2, y_title, ha="center", rotation=90)
        for number, (group, (left, right)) in enumerate(zip(band, columns, strict=False)):
            x, y = Scale(min(x_ticks), max(x_ticks), left, right), Scale(0, max(y_ticks), bottom, top)
            is_last = start + number + abreast >= len(groups)
            sheet.x_ticks(x, x_ticks if is_last else dict.fromkeys(x_ticks, ""), top, bottom)
            sheet.y_ticks(y, dict.fromkeys(y_ticks, "") if number else y_ticks, left, right)
            if is_last:
                sheet.text((left + right) / 2, bottom + 0.26, x_title, ha="center")
            yield group, x, y
        sheet.y = bottom + (0.35 if start + 2 * abreast > len(groups) else 0.14)


def _colours(rows: Sequence[Row]) -> dict[str | None, str]:
    return dict(zip(dict.fromkeys(row.attack for row in rows), canvas.COLOURS, strict=False))
