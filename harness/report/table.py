"""A table that is shown on the page and exported as CSV and LaTeX, with users' text kept as text."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness.io.storage import write_text
from harness.io.tables import write_csv
from harness.report import manifest
from harness.results import Rate, wording

LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, LaTeX would read these as options of the \\ that ends the row before.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


@dataclass(frozen=True)
class Number:
    """A number that is unrounded in CSV, and rounded by a format such as `.1f` everywhere else."""

    value: float | None
    rounding: str = "g"

    def __str__(self) -> str:
        return wording.NOTHING if self.value is None else format(self.value, self.rounding)


Cell = str | Number | Rate


@dataclass(frozen=True)
class Table:
    name: str
    rows: list[dict[str, Cell]]
    """Each row's cells, by their column's heading."""

    @property
    def headings(self) -> list[str]:
        return list(self.rows[0])

    def export(self, run: Path) -> None:
        """Write the table under `tables/` in the folder `run`."""
        csv, latex = run / "tables" / f"{self.name}.csv", run / "tables" / f"{self.name}.tex"
        manifest.record(run, csv, latex)
        flat = [_flatten(row) for row in self.rows]
        write_csv(csv, list(flat[0]), flat)
        write_text(latex, self.latex())

    def latex(self) -> str:
        alignment = "".join("l" if isinstance(cell, str) else "r" for cell in self.rows[0].values())
        lines = [self.headings, *([_text(cell) for cell in row.values()] for row in self.rows)]
        heading, *body = (" & ".join(map(latex_text, line)) + r" \\" for line in lines)
        start = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
        return "\n".join([*start, heading, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def latex_text(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in wording.one_line(text))


def _text(cell: Cell) -> str:
    return wording.rate_text(cell) if isinstance(cell, Rate) else str(cell)


def _flatten(row: dict[str, Cell]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for heading, cell in row.items():
        column = re.sub(r"\W+", "_", heading.lower()).strip("_")
        if isinstance(cell, Rate):
            flat |= {f"{column}_{part}": value for part, value in cell}
        else:
            flat[column] = cell.value if isinstance(cell, Number) else cell
    return flat
