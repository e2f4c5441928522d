"""Breaks names into lines. None is ever cut short, since two long names may differ in one letter."""

import re
from collections.abc import Callable

from harness.results import wording

PARTS = r"(?:.*?(?:[_/=]|(?<=\w)-|\.(?=[a-z]))|.+) *"
"""A word's parts, each with the mark that ends it. A minus sign and a decimal point stay in their number."""


def wrapped(text: str, room: float, width_of: Callable[[str], float]) -> list[str]:
    """Lines no wider than `room`. They end at a space if they can, and else between the parts of a word."""
    lines = [""]

    def add(piece: str, finer: tuple[str, ...]) -> None:
        if width_of((lines[-1] + piece).rstrip()) <= room or not (lines[-1] or finer):
            lines[-1] += piece
        elif width_of(piece.rstrip()) <= room or not finer:
            lines.append(piece)
        else:
            for part in re.findall(finer[0], piece):
                add(part, finer[1:])

    add(wording.one_line(text), (r"\S+ *", PARTS, r"."))
    return [line.strip() for line in lines]
