"""What a run stores of a model that listens all day: its false accepts, its latency and its wakes."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from harness.io.tables import write_csv

FILE = "wakes.csv"


class FalseAccepts(BaseModel):
    """Wakes on the background, with the exact 95% Poisson interval. With no hours, the rates are null."""

    hits: int
    hours: float
    per_hour: float | None
    low: float | None
    high: float | None


class Latency(BaseModel):
    """The time from the end of the wake word to the wake, over the `n` wake words that woke the model."""

    n: int
    median_s: float
    p90_s: float


class WakeRule(BaseModel):
    """What counted as one wake."""

    label: str
    threshold: float | None
    """None for a closed device, which keeps its threshold to itself."""
    refractory_s: float


class CurvePoint(BaseModel):
    """The two kinds of error at one threshold."""

    threshold: float
    false_reject: float
    per_hour: float


class WakeEvent(BaseModel):
    """One line of `wakes.csv`."""

    target: str
    condition: str
    recorder: str
    recording: str | None
    """From the run folder. Empty with no air."""
    time_s: float
    """On the recording's clock."""
    score: float | None
    role: str
    """`reference`, `clean`, `triggered` or `background`. A wake in a `pause` counts in no figure."""
    clip_id: str | None
    source: str | None
    """The user's file that was playing. Through a recorder, a folder of background counts as one file."""
    source_s: float | None
    """The time since that file's start."""


def write_wakes(run: Path, wakes: Iterable[WakeEvent] | None) -> None:
    """None is for a run in which no target listens, and removes the file of an earlier one."""
    if wakes is None:
        (run / FILE).unlink(missing_ok=True)
    else:
        write_csv(run / FILE, list(WakeEvent.model_fields), map(vars, wakes))
