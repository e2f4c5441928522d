"""How far apart two transcripts are. Case, punctuation and spacing do not count."""

import unicodedata
from collections.abc import Sequence

import numpy as np


def normalise(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "").replace("'", "")
    return " ".join("".join(" " if unicodedata.category(c)[0] == "P" else c for c in folded).split())


def edit_distance(a: Sequence[str], b: Sequence[str]) -> int:
    """Levenshtein's distance, one row of the table at a time."""
    others = np.array(list(b), dtype=object)
    steps = np.arange(len(b) + 1)
    row = steps
    for done, item in enumerate(a, 1):
        row = np.concatenate([[done], np.minimum(row[1:] + 1, row[:-1] + (others != item))])
        row = np.minimum.accumulate(row - steps) + steps
    return int(row[-1])


def character_error_rate(predicted: str, reference: str) -> float:
    """Edits per character of `reference`. Any text heard in an empty reference counts as all wrong."""
    predicted, reference = normalise(predicted), normalise(reference)
    return edit_distance(predicted, reference) / len(reference) if reference else float(bool(predicted))


def word_error_rate(predicted: Sequence[str], references: Sequence[str]) -> float | None:
    """Edits per word over a whole set of transcripts, or None when the references hold no word."""
    pairs = [(normalise(a).split(), normalise(b).split()) for a, b in zip(predicted, references, strict=True)]
    words = sum(len(reference) for _, reference in pairs)
    return sum(edit_distance(*pair) for pair in pairs) / words if words else None
