"""Sets a small table in LaTeX, so that it fits one column of a two-column paper and needs only `booktabs`.

Lines are broken here and not by TeX, from the widths of Computer Modern, the widest of the usual faces.
"""

import functools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from harness.report.table import Cell, Number, shown
from harness.report.wrapping import wrapped
from harness.results import wording

WIDTH_PT = 222
"""Interspeech's column has 227 points, the article class's 229, ACM's 241 and IEEE's 252."""
GAP_PT = 6
MIN_NAME_PT = 62
MAX_LINES = 42
SAMPLE_ROWS = 50
SMALL = 0.94
"""Of 7-point type beside 8-point type."""
WIDTHS_PT = {
    character: width
    for characters, width in {
        "ijl.,:;'![]|": 2.4,
        " -f": 2.9,
        "rstI()_": 3.4,
        "0123456789/acegoz*\u2013\u201c\u201d": 4.3,
        "bdhknpquvxyJS": 4.8,
        "w+=ABCDEFGHKLNOPQRTUVXYZ\u00b1": 6.7,
        "m%": 7.1,
    }.items()
    for character in characters
}
WIDEST_PT, CODE_PT = 8.8, 50
ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\u00b1": r"$\pm$",
    "\u2264": r"$\leq$",
    "\u2265": r"$\geq$",
    "\u2013": "--",
    "\u201c": "``",
    "\u201d": "''",
    # At the start of a row, LaTeX would read these as options of the \\ that ends the row before.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    # Two hyphens would be set as one dash.
    "-": "-{}",
}
ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a]|[cCsSzZrReEnN]\u030c|[cCsS]\u0327|[ßøØæÆłŁ]")
"""The letters that every LaTeX engine and font encoding has, in decomposed form."""
FORMS = (
    r"#1 {\scriptsize#2 #3}",
    r"\lines{#1 \scriptsize#2\\[-1.5pt]\scriptsize#3}",
    r"\lines{#1\\[-1.5pt]\scriptsize#2\\[-1.5pt]\scriptsize#3}",
)
"""A figure with its count and interval, on one line, two lines and three."""
NOTE = r"""% Needs \usepackage{booktabs}. \rate takes a rate, its count and its 95% interval, or else
% a mean with its standard deviation, the number of seeds and their range. Redefine it to show less."""
TALL = r"% This is too tall for one float. \input it outside a float, and it runs on into the next column."
PREAMBLE = r"""\par\begingroup
\fontsize{8}{9.5}\selectfont\def\scriptsize{\fontsize{7}{8}\selectfont}\setlength\tabcolsep{3pt}
\def\lines#1{\begin{tabular}[t]{@{}l@{}}#1\end{tabular}}"""
# pdfLaTeX stops at a character that it has no font for, so it is given the character's code.
UNICODE = r"\def\unicode#1#2{\ifdefined\Umathchar#1\else U+#2\fi}"

Panels = Mapping[str, Sequence[Mapping[str, Cell]]]
"""A table's rows, under the title of each of its parts."""


def latex_table(question: str, panels: Panels) -> str:
    """The text of a file to `\\input`. A table that is taller than a column is set as several."""
    rows = [row for panel in panels.values() for row in panel]
    form, room_pt = _layout(rows)
    head = _row({heading: heading for heading in room_pt}, room_pt, form)[0]
    columns, body = rf"@{{\extracolsep{{\fill}}}}{'l' * len(room_pt)}@{{}}", []
    for lines in _tabulars(panels, room_pt, form):
        start = [rf"\noindent\begin{{tabular*}}{{{WIDTH_PT}pt}}{{{columns}}}", r"\toprule", head]
        body += [*start, *lines, r"\bottomrule", r"\end{tabular*}\par\medskip"]
    macros = [
        PREAMBLE,
        rf"\def\rate#1#2#3{{{FORMS[form]}}}",
        *[UNICODE] * any(r"\unicode" in line for line in body),
    ]
    notes = [NOTE, *[TALL] * (body.count(r"\toprule") > 1)]
    return "\n".join([f"% {question}", *notes, *macros, *body, r"\endgroup", ""])


@functools.lru_cache(4096)
def latex_text(text: str) -> str:
    """Users' text, kept as text."""
    return re.sub(r"-(?=-)|[^-]", _escaped, wording.one_line(text))


def _escaped(found: re.Match[str]) -> str:
    plain = character = found[0]
    if not _is_safe(character):
        plain = rf"\unicode{{{character}}}{{{ord(character):04X}}}"
    return ESCAPES.get(character, plain)


def _is_safe(character: str) -> bool:
    is_latin = character < "\u017f" and ACCENTED.fullmatch(unicodedata.normalize("NFD", character))
    return character.isascii() or character in ESCAPES or bool(is_latin)


@functools.lru_cache(4096)
def _width_pt(text: str) -> float:
    return sum(WIDTHS_PT.get(each) or (WIDEST_PT if _is_safe(each) else CODE_PT) for each in text)


def _cell_pt(cell: Cell, form: int) -> float:
    if isinstance(cell, str | Number):
        return _width_pt(str(cell))
    if not (parts := shown(cell)):
        return _width_pt(wording.NOTHING)
    value, basis, interval = _width_pt(parts.value), *(SMALL * _width_pt(part) for part in parts[1:])
    space = _width_pt(" ")
    return (
        value + basis + interval + 2 * space,
        max(value + space + basis, interval),
        max(value, basis, interval),
    )[form]


def _layout(rows: Sequence[Mapping[str, Cell]]) -> tuple[int, dict[str, float]]:
    """The form of figure that makes the shortest table with room for the names, and each column's width."""
    layouts = [(form, room) for form in range(len(FORMS)) if (room := _widths(rows, form, MIN_NAME_PT))]
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    return min(
        layouts or [(len(FORMS) - 1, _widths(rows, len(FORMS) - 1, None))],
        key=lambda layout: sum(_row(row, layout[1], layout[0])[1] for row in sample),
    )


def _widths(rows: Sequence[Mapping[str, Cell]], form: int, least_pt: float | None) -> dict[str, float]:
    """Each column's width. Empty if that would leave a long name less than `least_pt`."""
    room_pt = {
        heading: max(*map(_width_pt, heading.split()), *(_cell_pt(row[heading], form) for row in rows))
        for heading in rows[0]
    }
    names = sorted((each for each, cell in rows[0].items() if isinstance(cell, str)), key=room_pt.__getitem__)
    figures_pt = sum(room_pt[each] for each in room_pt if each not in names)
    left_pt = WIDTH_PT - GAP_PT * (len(room_pt) - 1) - figures_pt
    if least_pt and left_pt < sum(min(room_pt[name], least_pt) for name in names):
        return {}
    for done, name in enumerate(names):
        room_pt[name] = min(room_pt[name], left_pt / (len(names) - done))
        left_pt -= room_pt[name]
    return {heading: width + left_pt / len(room_pt) for heading, width in room_pt.items()}


def _tabulars(panels: Panels, room_pt: Mapping[str, float], form: int) -> Iterator[list[str]]:
    lines: list[str] = []
    height = 0
    for title, rows in panels.items():
        text, title_height = _text(title, WIDTH_PT)
        opening = [
            r"\midrule",
            *[rf"\multicolumn{{{len(room_pt)}}}{{@{{}}l@{{}}}}{{\itshape {text}}} \\"] * bool(title),
        ]
        for number, row in enumerate(rows):
            line, row_height = _row(row, room_pt, form)
            if lines and height + row_height + (title_height if number == 0 else 0) > MAX_LINES:
                yield lines
                lines, height = [], 0
            if number == 0 or not lines:
                lines, height = lines + opening, height + title_height + 1
            lines.append(line + " \\addlinespace[2pt]" * (row_height > 1))
            height += row_height
    yield lines


def _row(row: Mapping[str, Cell], room_pt: Mapping[str, float], form: int) -> tuple[str, int]:
    """A row's source, and its height in lines."""
    cells = []
    for heading, cell in row.items():
        if isinstance(cell, str | Number):
            cells.append(_text(str(cell), room_pt[heading]))
        elif parts := shown(cell):
            value, basis, interval = map(latex_text, parts)
            interval = interval.replace("-", "--").replace("{[}", "[").replace("{]}", "]")
            cells.append((rf"\rate{{{value}}}{{{basis}}}{{{interval}}}", form + 1))
        else:
            cells.append((wording.NOTHING, 1))
    return " & ".join(text for text, _ in cells) + r" \\", max(height for _, height in cells)


def _text(text: str, room_pt: float) -> tuple[str, int]:
    lines = [latex_text(line) for line in wrapped(text, room_pt + 1e-6, _width_pt)]
    return lines[0] if len(lines) == 1 else r"\lines{%s}" % r"\\".join(lines), len(lines)  # noqa: UP031
