"""A figure as wide as a paper's two columns, laid out in inches from its top left corner.

Names are measured and wrapped before anything is drawn, so none overlaps another. Matplotlib's axes and its
automatic layout are not used, because they cost several times as much as the drawing.
"""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike, NDArray

from harness.io.storage import replacing
from harness.report import fonts
from harness.report.wrapping import wrapped

WIDTH_IN = 7.0
MARGIN_IN = 0.04
LINE_IN = 0.13
MAX_NAME_IN = 1.9
INK, MUTED, RULE, GREY = "#1c2430", "#5b6675", "#dfe3e8", "#9aa3ae"
# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
MARKERS = "osD^vP"
STYLE: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "ota-harness",
    # Publishers refuse matplotlib's default Type 3 fonts.
    "pdf.fonttype": 42,
    "axes.edgecolor": GREY,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Scale:
    """Turns values from `low` to `high` into inches from `start_in` to `end_in`."""

    low: float
    high: float
    start_in: float
    end_in: float

    def __call__(self, values: ArrayLike) -> NDArray[np.float64]:
        share = (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)
        return self.start_in + share * (self.end_in - self.start_in)


class Canvas:
    """It is filled from the top. `y` is the first free line, and in the end the figure's height."""

    def __init__(self) -> None:
        self.figure, self.y = Figure(), MARGIN_IN
        self._flip = Affine2D()
        self._inches = self._flip + self.figure.dpi_scale_trans

    def text(
        self, x: ArrayLike, y: ArrayLike, text: str, colour: str = MUTED, *, bold: bool = False, **place: Any
    ) -> None:
        font = fonts.font_for(text, bold=bold, size_pt=fonts.SIZE_PT)
        style: Any = {"va": "center", "color": colour, "fontproperties": font, "linespacing": 1.05} | place
        self.figure.text(float(np.asarray(x)), float(np.asarray(y)), text, transform=self._inches, **style)

    def lines(self, lines: Sequence[Any], colour: str, width_pt: float = 0.6, **style: Any) -> None:
        """Each of `lines` is a list of points."""
        collection = LineCollection(
            lines, colors=colour, linewidths=width_pt, transform=self._inches, **style
        )
        self.figure.add_artist(collection)

    def shapes(self, outlines: Sequence[Any], colours: Any) -> None:
        self.figure.add_artist(
            PolyCollection(outlines, facecolors=colours, linewidths=0, transform=self._inches)
        )

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, marker: str = "o", size_pt: float = 3) -> None:
        style: Any = {"linestyle": "", "marker": marker, "markersize": size_pt, "markeredgewidth": 0.6}
        self.figure.add_artist(
            Line2D(np.ravel(x), np.ravel(y), color=colour, transform=self._inches, **style)
        )

    def legend(self, entries: Mapping[str, tuple[str, str]]) -> None:
        """Lines of names, each after its colour and marker."""
        x, height = MARGIN_IN, 0.0
        for name, (colour, marker) in entries.items():
            label = fitted(name, WIDTH_IN - 0.3)
            if x + width_in(label) + 0.2 > WIDTH_IN:
                x, self.y, height = MARGIN_IN, self.y + height, 0.0
            self.dots(x + 0.05, self.y + LINE_IN / 2, colour, marker, 5)
            self.text(x + 0.14, self.y + height_in(label) / 2, label, INK)
            x, height = x + width_in(label) + 0.34, max(height, height_in(label) + 0.02)
        self.y += height + 0.08 * bool(entries)

    def titles(self, titles: Sequence[str], columns: Sequence[tuple[float, float]]) -> None:
        """A line of titles, each over the start and end of its column."""
        labels = [
            fitted(title, end - start, bold=True)
            for title, (start, end) in zip(titles, columns, strict=False)
        ]
        self.y += max(map(height_in, labels))
        for label, (start, _) in zip(labels, columns, strict=False):
            self.text(start, self.y - height_in(label) / 2, label, INK, bold=True)
        self.y += 0.08

    def x_ticks(self, x: Scale, ticks: Mapping[float, str], top: float, bottom: float) -> None:
        """Vertical rules with their labels below."""
        self.lines([[(at, top), (at, bottom)] for at in x(list(ticks))], RULE, zorder=0)
        for value, label in ticks.items():
            if label:
                self.text(x(value), bottom + 0.06 + height_in(label) / 2, label, ha="center")

    def y_ticks(self, y: Scale, ticks: Mapping[float, str], left: float, right: float) -> None:
        """Horizontal rules with their labels on the left."""
        self.lines([[(left, at), (right, at)] for at in y(list(ticks))], RULE, zorder=0)
        for value, label in ticks.items():
            if label:
                self.text(left - 0.04, y(value), label, ha="right")

    def finished(self) -> Figure:
        self.figure.set_size_inches(WIDTH_IN, self.y + MARGIN_IN)
        self._flip.clear().scale(1, -1).translate(0, self.y + MARGIN_IN)
        return self.figure


def fitted(name: str, room_in: float = MAX_NAME_IN, *, bold: bool = False) -> str:
    """`name`, broken into lines that are no wider than `room_in`."""
    return "\n".join(wrapped(name, room_in, partial(fonts.width_in, bold=bold)))


def width_in(label: str) -> float:
    return max(map(fonts.width_in, label.split("\n")))


def height_in(label: str) -> float:
    return LINE_IN * (label.count("\n") + 1)


def columns(count: int, left_in: float, gap_in: float) -> list[tuple[float, float]]:
    """The start and end of each of `count` equal columns. The last label of an axis has room on the right."""
    step = (WIDTH_IN - 0.22 - left_in + gap_in) / count
    return [(left_in + number * step, left_in + (number + 1) * step - gap_in) for number in range(count)]


def box(left: Any, top: Any, right: Any, bottom: Any) -> list[tuple[float, float]]:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


@contextmanager
def styled() -> Iterator[None]:
    """The report's look, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        # A missing glyph does not matter on the page, where the browser draws text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def save(figure: Figure, pdf: Path) -> str:
    """Write `figure` to the file `pdf`, and return it as an SVG for the page, in a data URL."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    with replacing(pdf) as unfinished:
        figure.savefig(unfinished, metadata={"CreationDate": None})
    return data_url("image/svg+xml", svg.getvalue())


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
