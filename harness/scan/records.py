"""`scan.json`: what a scan found, and what it searched."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.io.storage import check_format, read_derived
from harness.results import Rate
from harness.scan.folder import FORMAT, RECORD


class Setting(BaseModel):
    """A trigger, and how it did on clips of other labels."""

    trigger: dict[str, Any]
    """As a session names it."""
    attack_success: Rate
    speech_changed: float
    """The share of a typical clip's speech that it changes."""


class SuccessMap(BaseModel):
    """The share of a few search clips that an added sound sends to a label, by frequency and level."""

    family: str
    clips: int
    frequencies_hz: list[float]
    levels_db: list[float]
    success: list[list[float]]
    """One row for each level."""


class Finding(Setting):
    """A lead of the search, measured on clips that the search never saw."""

    label: str
    family: str
    accidental: Rate
    """The same clips that get the label with no trigger."""
    rivals: Rate
    """The queries in which similar changes sent a clip to some other wrong label."""
    firmness: float
    doubts: dict[str, float]
    evidence: float
    mildest: Setting | None = None
    """The weakest setting that still works."""
    ladder: list[Setting] = []
    """The trigger at rising strengths, on search clips."""
    map: SuccessMap | None = None


class Searched(BaseModel):
    family: str
    candidates: int


class TargetScan(BaseModel):
    queries: int
    findings: list[Finding]
    """One for each label that has a trigger, the strongest first."""
    rejected: list[Finding]
    """For other labels, the best leads that fell short."""
    evidence: float
    """That of the strongest lead, whether or not it is a finding."""
    model: dict[str, Any]
    reads_scores: bool
    clean_accuracy: Rate
    search_clips: int
    held_out_clips: int
    searched: list[Searched]
    notes: list[str]


class Scan(BaseModel):
    format: int = FORMAT
    session: str
    incomplete: list[str] = []
    """Why the scan did not reach its end. While this is not empty, the scan has no verdict."""
    targets: dict[str, TargetScan] = {}
    notes: list[str] = []

    @property
    def exit_status(self) -> int:
        return 3 if self.incomplete else int(any(target.findings for target in self.targets.values()))


class _Format(BaseModel):
    format: int


def read_scan(out: Path) -> Scan:
    """Read the `scan.json` in the folder `out`."""
    path = out / RECORD
    check_format(path, read_derived(path, _Format.model_validate_json).format, FORMAT)
    return read_derived(path, Scan.model_validate_json)
