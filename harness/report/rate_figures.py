"""Draws attack success for each recorder, as in the paper's Figure 7, beside detection and false alarms."""

from collections.abc import Mapping, Sequence

from matplotlib.ticker import MaxNLocator

from harness.report import canvas
from harness.report.canvas import Canvas, Scale
from harness.report.points import Point, rows_of
from harness.results import wording

BAR_IN = 0.075
DASHES = (0, (4, 3))


def by_device(lines: Mapping[str, Sequence[Point]]) -> Canvas:
    """A line for each name in `lines`, with a bar for each attack's point, and a column for each metric."""
    sheet, points = Canvas(), [point for line in lines.values() for point in line]
    attacks = list(dict.fromkeys(point.source.attack for point in points))
    sheet.legend({name: (colour, "s") for name, colour in zip(attacks, canvas.COLOURS, strict=False) if name})
    labels, metrics = list(map(canvas.fitted, lines)), wording.main_metrics(rows_of(points))
    left_in = canvas.MARGIN_IN + max(map(canvas.width_in, labels))
    columns = canvas.columns(len(metrics), left_in + 0.14, 0.34)
    sheet.titles([wording.TITLES[metric] for metric in metrics], columns)
    top, middles = sheet.y, []
    for label in labels:
        height = max(canvas.height_in(label), BAR_IN * len(attacks)) + 0.08
        middles.append(sheet.y + height / 2)
        sheet.text(left_in, middles[-1], label, canvas.INK, ha="right")
        sheet.y += height
    for metric, column in zip(metrics, columns, strict=True):
        ticks = ticks_for(metric, points)
        x = Scale(0, max(ticks), *column)
        sheet.x_ticks(x, ticks if column[1] - column[0] > 0.9 else ticks | {max(ticks) / 2: ""}, top, sheet.y)
        per_attack = metric in wording.NEED_ATTACK
        for number, attack in enumerate(attacks if per_attack else attacks[:1]):
            shift = BAR_IN * (number - (len(attacks) - 1) / 2) * per_attack
            bars = {
                middle + shift: point
                for middle, line in zip(middles, lines.values(), strict=True)
                for point in line
                if point.source.attack == attack or not per_attack
            }
            _bars(sheet, bars, metric, x, canvas.COLOURS[number] if per_attack else canvas.GREY)
        if asked := nominal(metric, points):
            sheet.lines([[(x(asked), top), (x(asked), sheet.y)]], canvas.INK, linestyles=DASHES)
    sheet.y += 0.06 + canvas.LINE_IN
    return sheet


def ticks_for(metric: str, points: Sequence[Point]) -> dict[float, str]:
    """The start, middle and end of a metric's axis. Errors should be rare, and get their own scale."""
    highs = (estimate.high for point in points if (estimate := point.estimate(metric)))
    highest = max([nominal(metric, points) or 0, *highs])
    if metric != "false_accepts":
        return percent_ticks(highest if metric in ("false_alarm", "false_reject") else 1)
    top = float(MaxNLocator(1, steps=[1, 2, 4, 6, 10]).tick_values(0, highest or 1)[-1])
    return {value: wording.amount(value) for value in (0, top / 2, top)}


def percent_ticks(highest: float) -> dict[float, str]:
    top = next(top for top in (0.2, 0.4, 0.6, 1) if highest <= top)
    return {value: wording.percent(value) for value in (0, top / 2, top)}


def nominal(metric: str, points: Sequence[Point]) -> float | None:
    """The value that a metric was set to, which only the false alarms have."""
    return points[0].rows[0].false_alarm_rate if metric == "false_alarm" else None


def _bars(sheet: Canvas, bars: Mapping[float, Point], metric: str, x: Scale, colour: str) -> None:
    known = {y: estimate for y, point in bars.items() if (estimate := point.estimate(metric))}
    half = 0.45 * BAR_IN
    sheet.shapes([canvas.box(x(0), y - half, x(each.value), y + half) for y, each in known.items()], colour)
    sheet.lines([[(x(each.low), y), (x(each.high), y)] for y, each in known.items()], canvas.INK, 0.7)
    if unknown := [y for y in bars if y not in known]:
        sheet.dots([x.start_in + 0.04] * len(unknown), unknown, colour, "x")
