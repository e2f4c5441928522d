"""What a run stores for its readers: `results.json` and `clips.csv`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from harness.errors import InputError
from harness.io.storage import check_format, write_text
from harness.io.tables import read_csv, write_csv
from harness.results.grid import SeedRow, Variant
from harness.results.wakes import CurvePoint, FalseAccepts, Latency, WakeRule
from harness.rig.kinds import DIGITAL, RecorderKind
from step import METHODS

FORMAT = 2
"""Format 2 adds rows with no detector, detectors' titles, `reads_scores`, `source_audio` and `attacks`,
the figures by label, and exported detectors."""

Role = Literal["reference", "clean", "triggered", "background"]
Status = Literal["ok", "damaged", "missing"]


class Rate(BaseModel):
    """A fraction with its 95% interval. With no clips, `rate`, `low` and `high` are null."""

    hits: int
    n: int
    rate: float | None
    low: float | None
    high: float | None


class Figures(BaseModel):
    """How a detector did on a row's clips, under one calibration."""

    detection: Rate
    undetected: Rate
    false_alarm: Rate
    auroc: float | None
    eer: float | None
    threshold: float | None


class OperatingPoint(BaseModel):
    """The threshold with the fewest false rejects, of those that keep to an allowance of false accepts."""

    allowed_per_hour: float
    """One in ten hours or, with less background than that, one in all of it."""
    threshold: float
    false_reject: Rate
    false_accepts: FalseAccepts


class Row(Figures):
    """The figures of one attack under one detector, on one recorder in one condition."""

    target: str
    condition: str
    recorder: str
    detector: str | None
    """None in a run with no detector. The rates that need a detector then have no clips."""
    attack: str | None
    attack_label: str | None
    alternatives: bool = False
    """Whether each triggered clip is another trigger, as with Cluster's tones. One success is then enough."""
    attack_success: Rate
    clean_accuracy: Rate
    accidental: Rate
    word_error_rate: float | None = None
    """Measured on the clean clips, for speech to text only."""
    wake_rule: WakeRule | None = None
    """This and the next five are for a streaming model or a closed device."""
    false_reject: Rate | None = None
    false_accepts: FalseAccepts | None = None
    latency: Latency | None = None
    operating_point: OperatingPoint | None = None
    trade_off: list[CurvePoint] = []
    """From the highest threshold down. It needs scores and a background, as `operating_point` does."""
    false_alarm_rate: float | None
    """The false-alarm rate that the detector was set to."""
    calibrated_on: str | None
    reads_scores: bool = False
    """Whether the detector was given the model's scores, and not only its labels."""
    digital_calibration: Figures | None
    """The same captures under the detector fitted on digital clips."""
    detector_file: str | None = None
    """The fitted detector, from the run folder. A user's own detector cannot be saved."""
    mean_queries: float | None
    damaged: int
    missing: int
    notes: list[str]

    @property
    def attack_works(self) -> bool:
        """Whether the interval of `attack_success` lies wholly above that of `accidental`."""
        if self.alternatives:
            return self.attack_success.hits > 0
        return self.attack_success.low is not None and self.attack_success.low > (self.accidental.high or 0)


class LabelRow(BaseModel):
    """The figures of one true label's clean clips, under one detector, on one recorder in one condition."""

    target: str
    condition: str
    recorder: str
    detector: str | None
    label: str
    clean_accuracy: Rate
    false_alarm: Rate


class Health(BaseModel):
    """The quality of one take in one recording. `take` is None if the recording matched no take."""

    recorder: str
    recording: str
    take: str | None = None
    condition: str | None = None
    offset_s: float | None = None
    drift_ppm: float | None = None
    polarity: int | None = None
    snr_db: float | None = None
    level_db: float | None = None
    clipped_share: float | None = None
    bandwidth_hz: float | None = None
    ok: int = 0
    damaged: int = 0
    faults: list[str] = []
    limits: dict[str, str] = {}
    """The figures that are only bounds, such as `snr_db`, each with `at least` or `at most`."""
    no_air: bool = False
    """Whether a real recorder's file is the playback itself, as a copy or a loopback is."""


class RecorderRecord(BaseModel):
    kind: RecorderKind
    settings: dict[str, Any] = {}
    gain_db: float = 0.0
    """Applied to every capture before the model hears it."""
    twin_of: str | None = None
    """The recorder of this run whose profile a simulated recorder replays."""


class Provenance(BaseModel):
    session: str
    session_digest: str
    seed: int
    versions: dict[str, str]
    platform: str
    playback_gain_db: float
    models: dict[str, dict[str, Any]]
    """Per target: the model's key, its settings without secrets, and the device that it ran on."""
    attacks: dict[str, dict[str, dict[str, Any]]] = {}
    """Per target and attack: the attacker's `label`, and its `trigger` or `clips`."""
    detectors: dict[str, dict[str, Any]]
    """Each detector's settings, and its `title`, such as "STEP as published"."""
    recorders: dict[str, RecorderRecord]
    loudspeaker: dict[str, Any] | None
    takes: dict[str, str]
    """Each take's name and code."""


class Verdict(BaseModel):
    """The outcome of one check on one row, such as a limit under `expect`."""

    row: str
    metric: str
    passed: bool
    message: str

    def __str__(self) -> str:
        return f"{self.row}: {self.message}"


class Results(BaseModel):
    format: int = FORMAT
    incomplete: list[str]
    """Why the run is not finished. Empty when it is."""
    notes: list[str]
    provenance: Provenance
    conditions: dict[str, dict[str, float | str]]
    """Each condition's place on the grid, such as `{distance_m: 2, codec: aac}`. Empty with no grid."""
    rows: list[Row]
    attacks: dict[str, dict[str, Variant]] = {}
    """By target, the attacks that a grid made."""
    over_seeds: list[SeedRow] = []
    labels: list[LabelRow] = []
    health: list[Health]
    verdicts: list[Verdict] = []

    @property
    def airless(self) -> set[tuple[str, str | None]]:
        """Each real recorder and condition whose every recording is the playback itself."""
        used = [heard for heard in self.health if heard.ok]
        copied = {(heard.recorder, heard.condition) for heard in used if heard.no_air}
        return copied - {(heard.recorder, heard.condition) for heard in used if not heard.no_air}

    @property
    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if not verdict.passed]

    @property
    def exit_status(self) -> int:
        return 3 if self.incomplete else int(bool(self.failures))


class ClipRow(BaseModel):
    """One line of `clips.csv`. Reference clips, lost clips and runs with no detector have no score."""

    target: str
    condition: str
    recorder: str
    detector: str | None = None
    clip_id: str
    role: Role
    attack: str | None = None
    label: str
    status: Status
    take: str | None = None
    recording: str | None = None
    """Relative to the run folder, as `capture` is."""
    start_s: float | None = None
    predicted: str | None = None
    score: float | None = None
    flagged: bool | None = None
    queries: int | None = None
    correct: bool | None = None
    """Whether `predicted` matches `label`."""
    success: bool | None = None
    """Whether a triggered clip got the attacker's label. Empty when that is its true label."""
    flipped: str | None = None
    """The probes that changed the label, between semicolons."""
    capture: str | None = None
    source: str | None = None
    """The user's file that the clip came from."""
    reason: str | None = None
    """Why the clip is damaged or missing."""
    source_audio: str | None = None
    """The hash of the user's audio before any trigger was applied. Runs are paired on it."""
    wake_score: float | None = None
    """A streaming model's highest score for the clip."""
    latency_s: float | None = None
    """The time from the end of the clip's speech to a streaming model's wake."""


def source_path(run: Path, clip_id: str) -> Path:
    return run / "captures" / DIGITAL / f"{clip_id}.wav"


def write_results(run: Path, results: Results) -> None:
    write_text(run / "results.json", results.model_dump_json(indent=1))


def read_results(run: Path) -> Results:
    """Read `results.json` from the folder `run`."""
    path = run / "results.json"
    if not path.is_file():
        raise InputError(f"{run} holds no results.json. Name a folder that `harness run` wrote.")
    try:
        stored = json.loads(path.read_bytes())
        check_format(path, stored["format"], FORMAT)
        results = Results.model_validate(stored)
        if results.format == 1:
            _describe_detectors(results)
        return results
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Run its session again to rewrite it.\n{error}") from error


def _describe_detectors(results: Results) -> None:
    """Fill in what format 1 did not store. Its detectors are all built-in methods."""
    detectors = results.provenance.detectors
    for settings in detectors.values():
        # The default of that time has a name of its own now.
        settings["method"] = "sequential" if settings["method"] == "step" else settings["method"]
        settings["title"] = METHODS[settings["method"]].title
    for row in results.rows:
        row.reads_scores = METHODS[detectors[str(row.detector)]["method"]].reads_scores


def write_clips(run: Path, clips: Iterable[ClipRow]) -> None:
    write_csv(run / "clips.csv", list(ClipRow.model_fields), map(vars, clips))


def read_clips(run: Path) -> list[ClipRow]:
    """Read `clips.csv` from the folder `run`."""
    path = run / "clips.csv"
    try:
        return [
            ClipRow.model_validate({column: cell for column, cell in row.items() if cell})
            for row in read_csv(path)
        ]
    except (FileNotFoundError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path} is missing, or was saved in another form. Run its session again to rewrite it."
        ) from error
