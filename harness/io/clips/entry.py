"""What every layout of data set is read into, before one of its columns is chosen as the label."""

import math
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError
from harness.io.audio import Segment

LABEL, SPEAKER, TEXT = "label", "speaker", "text"


class Entry(NamedTuple):
    path: Path
    columns: Mapping[str, str]
    """All that the data set says of the clip. Its label, speaker and transcript go by the names above."""
    where: str = ""
    """The list and line that name the clip, for messages."""
    segment: Segment | None = None
    is_settled: bool = False
    """Whether the user gave the label for use with the harness, so that it holds for any kind of model."""


def as_label(text: str) -> str:
    """Normalise a label, since macOS writes an accented letter as two code points and others as one."""
    return unicodedata.normalize("NFC", text.strip())


def as_seconds(text: str, where: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise InputError(f"{where}: `{text}` is not a time in seconds.")
    return seconds
