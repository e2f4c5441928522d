"""Draws how well a detector's scores separate successful attacks from clean clips."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from harness.report import canvas
from harness.results import Row, wording
from step.metrics import roc

BINS = 48
MAX_ROC_COLUMNS = 4
ATTACK_COLOURS = ("#c5283d", "#5d3a9b", "#b8860b", "#00798c", "#e377c2", "#4d7c0f")
Scores = Mapping[tuple[str, str | None], Sequence[float]]
"""The scores of successful attacks, by recorder and attack. Those of clean clips have the attack None."""


def distributions(rows: Sequence[Row], scores: Scores) -> Figure:
    """A strip for each recorder, with clean clips below the line and successful attacks above it."""
    thresholds = {row.recorder: row.threshold for row in rows}
    attacks = list(dict.fromkeys(row.attack for row in rows if row.attack))
    colours: dict[str | None, str] = {None: canvas.GREY}
    colours |= {attack: ATTACK_COLOURS[index % len(ATTACK_COLOURS)] for index, attack in enumerate(attacks)}
    legend = {
        f"{attack}, successful" if attack else "clean": Patch(color=colour, alpha=0.7)
        for attack, colour in colours.items()
    }
    handles = legend | {"threshold": Line2D([], [], color=canvas.INK)}
    names = [canvas.short(name) for name in thresholds]
    figure, [[axes]] = canvas.panels(
        1, 1, 0.55 * len(names), left_in=0.3 + canvas.text_width_in(names), legend=list(handles)
    )
    edges = np.histogram_bin_edges(np.concatenate(list(scores.values())), BINS)
    for place, (recorder, threshold) in enumerate(thresholds.items()):
        axes.axhline(place, color=canvas.RULE, linewidth=0.8, zorder=0)
        for attack, colour in colours.items():
            if values := scores.get((recorder, attack)):
                # The square root keeps a single misjudged clip visible beside a tall peak.
                heights = np.sqrt(np.histogram(values, edges)[0])
                heights *= (-0.44 if attack else 0.44) / heights.max()
                axes.stairs(place + heights, edges, baseline=place, fill=True, color=colour, alpha=0.7)
        if threshold is not None:
            axes.plot([threshold] * 2, [place - 0.44, place + 0.44], color=canvas.INK, linewidth=1.2)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.use_sticky_edges = False
    axes.margins(x=0.02)
    axes.set_yticks(range(len(names)), names)
    axes.spines["left"].set_visible(False)
    axes.set_xlabel("Score (higher is more suspicious)")
    canvas.add_legend(figure, handles)
    return figure


def roc_curves(rows: Sequence[Row], scores: Scores) -> Figure:
    """A panel for each attack and a curve for each recorder, with a dot at the threshold."""
    attacks = wording.grouped(rows, ["attack"])
    recorders = list(dict.fromkeys(row.recorder for row in rows))
    colours = canvas.colours(recorders)
    columns = min(len(attacks), MAX_ROC_COLUMNS)
    width_in = min(canvas.WIDTH_IN, 0.6 + 3.5 * columns)
    shape = math.ceil(len(attacks) / columns), columns
    figure, grid = canvas.panels(*shape, 2.3, width_in=width_in, left_in=0.75, right_in=0.3, legend=recorders)
    panels = [axes for line in grid for axes in line]
    for axes, group in zip(panels, attacks, strict=False):
        for row in group:
            _curve(axes, row, scores, colours[row.recorder])
        axes.set(xlim=(-0.02, 1), ylim=(0, 1.03), xlabel="False alarms")
        axes.set_title(canvas.short(str(group[0].attack), 26), fontweight="bold")
        for axis in (axes.xaxis, axes.yaxis):
            canvas.percent_ticks(axis, 50)
    for unused in panels[len(attacks) :]:
        unused.remove()
    panels[0].set_ylabel("Detection")
    canvas.add_legend(figure, {name: Line2D([], [], color=colours[name]) for name in recorders})
    return figure


def _curve(axes: Axes, row: Row, scores: Scores, colour: str) -> None:
    curve = roc(scores.get((row.recorder, None), []), scores.get((row.recorder, row.attack), []))
    if curve and row.false_alarm.rate is not None and row.detection.rate is not None:
        axes.plot(curve.false_alarm, curve.detection, color=colour, linewidth=1.4)
        axes.plot(row.false_alarm.rate, row.detection.rate, "o", color=colour, markersize=5, clip_on=False)
