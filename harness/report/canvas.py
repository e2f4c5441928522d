"""Panels at fixed sizes in inches, saved as SVG for the page and PDF for a paper.

Matplotlib's automatic layout is avoided because it draws each figure several times, which slows every run.
"""

import base64
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from harness.io.storage import replacing
from harness.results import wording
from harness.rig.kinds import DIGITAL

WIDTH_IN = 11.0
CHARACTER_IN = 0.072
INK, MUTED, RULE, GREY = "#1c2430", "#5b6675", "#dfe3e8", "#9aa3ae"
# Okabe and Ito's colours, which stay apart under colour blindness, and then darker ones.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#5d3a9b", "#7a6a00", "#00494d")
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
class Picture:
    """A saved figure."""

    caption: str
    source: str
    """The SVG, as a data URL."""
    pdf: Path
    share_of_page: float


@contextmanager
def styled() -> Iterator[None]:
    """The report's look, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        # A missing glyph does not matter on the page, where the browser draws text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def panels(
    rows: int,
    columns: int,
    height_in: float,
    *,
    width_in: float = WIDTH_IN,
    left_in: float = 0.55,
    right_in: float = 0.2,
    legend: Sequence[str] = (),
) -> tuple[Figure, list[list[Axes]]]:
    """A figure of `rows` by `columns` panels, each `height_in` tall.

    `left_in` and `right_in` are the margins. Room is left on top for a legend of the names in `legend`.
    """
    top_in = 0.35 + 0.22 * math.ceil(len(legend) / _legend_columns(legend, width_in)) + 0.08 * bool(legend)
    gap_in, below_in = 0.55, 0.85
    total_in = top_in + rows * (height_in + below_in) - 0.3
    panel_in = (width_in - left_in - right_in - gap_in * (columns - 1)) / columns
    figure = Figure(figsize=(width_in, total_in))

    def panel(row: int, column: int) -> Axes:
        x_in = left_in + column * (panel_in + gap_in)
        y_in = total_in - top_in - height_in - row * (height_in + below_in)
        return figure.add_axes((x_in / width_in, y_in / total_in, panel_in / width_in, height_in / total_in))

    return figure, [[panel(row, column) for column in range(columns)] for row in range(rows)]


def add_legend(figure: Figure, handles: dict[str, Any]) -> None:
    names = [short(name) for name in handles]
    columns = _legend_columns(names, figure.get_figwidth())
    figure.legend(list(handles.values()), names, loc="upper left", ncols=columns)


def _legend_columns(names: Sequence[str], width_in: float) -> int:
    return max(1, int(width_in / (text_width_in([short(name) for name in names]) + 0.65)))


def text_width_in(names: Sequence[str]) -> float:
    return CHARACTER_IN * max(map(len, names), default=0)


def short(name: str, most: int = 44) -> str:
    """`name` on one line, with its middle left out if it has more than `most` characters."""
    name = wording.one_line(name)
    return name if len(name) <= most else f"{name[: most // 2]}\u2026{name[1 - (most + 1) // 2 :]}"


def percent_ticks(axis: Axis, step: int = 25, top: int = 100) -> None:
    marks = range(0, top + 1, step)
    axis.set_ticks([mark / 100 for mark in marks], [f"{mark}%" for mark in marks])
    axis.grid(True)


def colours(names: Sequence[str]) -> dict[str, str]:
    """Grey for `digital`, and a colour for each other name."""
    others = [name for name in dict.fromkeys(names) if name != DIGITAL]
    return {DIGITAL: GREY} | {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(others)}


def save(figure: Figure, caption: str, pdf: Path) -> Picture:
    """Write `figure` to the file `pdf`, and return it as an SVG for the page."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    with replacing(pdf) as partial:
        figure.savefig(partial, metadata={"CreationDate": None})
    return Picture(caption, data_url("image/svg+xml", svg.getvalue()), pdf, figure.get_figwidth() / WIDTH_IN)


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
