"""The session file: what to play, what records it, and what judges the captures."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, model_validator

from harness.config.conditions import ConditionSpec, Place, expand_grid, override
from harness.config.detectors import Detectors, default_detectors
from harness.config.expect import ExpectSpec
from harness.config.targets import Name, TargetSpec
from harness.io.yaml import AnyPath, Spec, load_yaml, suggest
from harness.rig.kinds import DIGITAL, RecorderKind
from harness.rig.simulated import SimulateSpec
from harness.rig.specs import BrowserSettings, DeviceSpec, LoudspeakerSpec

MAX_CONDITIONS = 1_000
MAX_RECORDERS = 64
RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w .()+-]{0,62}[\w)+-])?", name) or RESERVED_ON_WINDOWS.fullmatch(name):
        raise ValueError(
            "a recorder's name must suit any file system. Use up to 64 letters, digits, spaces and _-.+()"
        )
    if name.lower() == DIGITAL:
        raise ValueError(f"`{DIGITAL}` is built in: it is the clips with no air. Choose another name")
    return name


RecorderName = Annotated[str, AfterValidator(_folder_name)]


class RecorderSpec(Spec):
    """Takes one of `device`, `files`, `browser` and `simulate`."""

    device: str | None = Field(default=None, min_length=1)
    """An attached microphone, as `harness devices` lists it."""
    host_api: str | None = None
    sample_rate: int | None = Field(default=None, ge=8000, le=384_000)
    """The rate to open the device at. Absent means its own."""
    files: AnyPath | None = None
    """A recording, or a folder of recordings. It need not exist before the takes are played."""
    channel: int | None = Field(default=None, ge=1)
    """Counted from 1. Absent means a device's first channel, and a file's clearest."""
    browser: bool = False
    """A phone that joins by QR code."""
    simulate: SimulateSpec | None = None
    gain: Literal["auto", "none"] = "auto"
    """`auto` restores the source level with one gain. `none` keeps the level as recorded."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self._kinds()) != 1:
            raise ValueError("give exactly one of `device`, `files`, `browser: true` and `simulate: {}`")
        if (self.host_api or self.sample_rate) and self.kind != "device":
            raise ValueError("`host_api` and `sample_rate` go with `device`. Remove them")
        if self.channel and self.kind not in ("device", "files"):
            raise ValueError("`channel` goes with `device` or `files`. Remove it")
        return self

    def _kinds(self) -> list[RecorderKind]:
        kinds: list[RecorderKind] = ["device", "files", "browser", "simulate"]
        return [kind for kind in kinds if getattr(self, kind)]

    @property
    def kind(self) -> RecorderKind:
        return self._kinds()[0]


class PlaybackSpec(Spec):
    gain_db: float = Field(default=-12.0, ge=-80, le=40)
    """One gain for every clip."""
    tail_s: float = Field(default=0.0, ge=0, le=5)
    """How much of the room's decay each capture keeps past the length of its source."""
    max_retakes: int = Field(default=2, ge=0, le=10)
    """How many more times a lost clip is played."""


class Session(Spec):
    """An ota-harness session. Paths are relative to this file."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    targets: dict[Name, TargetSpec] = Field(min_length=1)
    loudspeaker: LoudspeakerSpec | None = None
    recorders: dict[RecorderName, RecorderSpec] = Field(default_factory=dict, max_length=MAX_RECORDERS)
    conditions: dict[Name, ConditionSpec] = Field(default_factory=dict)
    """Absent means one, `default`."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Lists of values for `simulate:` keys or `level_db`. Each combination is a condition."""
    detectors: Detectors = Field(default_factory=default_detectors)
    """`{}` measures attack success alone."""
    playback: PlaybackSpec = Field(default_factory=PlaybackSpec)
    browser: BrowserSettings = Field(default_factory=BrowserSettings)
    max_lost: float = Field(default=0.05, ge=0, le=1)
    """The share of a recorder's clips that may be damaged or missing in a complete run."""
    expect: ExpectSpec | None = None

    _simulated: dict[tuple[str, str], SimulateSpec] = PrivateAttr(default_factory=dict)
    _places: dict[str, Place] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _complete(self, info: ValidationInfo) -> Self:
        self._expand_grid(info)
        if not self.conditions:
            self.conditions["default"] = ConditionSpec()
        self._check_equipment()
        for condition, spec in self.conditions.items():
            for name, recorder in self.recorders.items():
                if recorder.simulate:
                    where = "grid" if condition in self._places else f"conditions.{condition}.simulate"
                    self._simulated[name, condition] = override(recorder.simulate, spec.simulate, where, info)
        if self.expect:
            self.expect.check_names(
                {
                    "target": list(self.targets),
                    "condition": list(self.conditions),
                    "recorder": [DIGITAL, *self.recorders],
                    "detector": list(self.detectors),
                    "attack": [name for target in self.targets.values() for name in target.attacks],
                }
            )
        for detector in self.detectors:
            self.calibration_source(detector, DIGITAL, next(iter(self.conditions)))
        return self

    def _expand_grid(self, info: ValidationInfo) -> None:
        size = math.prod(map(len, self.grid.values())) if self.grid else 0
        if size + len(self.conditions) > MAX_CONDITIONS:
            raise ValueError(
                f"`grid` and `conditions` make more than the limit of {MAX_CONDITIONS:,} conditions"
            )
        if not self.grid:
            return
        if not self.recorders or self.named("device", "files", "browser"):
            raise ValueError("`grid` needs simulated recorders and no others. In a room, use `conditions`")
        for name, place, condition in expand_grid(self.grid, info):
            if name in self.conditions:
                raise ValueError(
                    f"`grid` makes `{name}` twice. Give its values, and its files, different names"
                )
            self.conditions[name], self._places[name] = condition, place

    def _check_equipment(self) -> None:
        if len({name.casefold() for name in self.recorders}) < len(self.recorders):
            raise ValueError("`recorders` has names that differ only in case, and would share a folder")
        if (live := self.named("device", "browser")) and not self.loudspeaker:
            raise ValueError(f"recorders.{live[0]} records live, so add `loudspeaker: {{device: ...}}`")
        for name, condition in self.conditions.items():
            if condition.noise and self.loudspeaker and not self.loudspeaker.noise_channel:
                raise ValueError(f"conditions.{name}.noise needs a `noise_channel` under `loudspeaker`")

    def named(self, *kinds: RecorderKind) -> list[str]:
        """The recorders of these kinds."""
        return [name for name, recorder in self.recorders.items() if recorder.kind in kinds]

    @property
    def microphones(self) -> dict[str, DeviceSpec]:
        return {
            name: DeviceSpec(**recorder.model_dump(include=set(DeviceSpec.model_fields), exclude_none=True))
            for name, recorder in self.recorders.items()
            if recorder.device
        }

    def simulation(self, recorder: str, condition: str) -> SimulateSpec:
        return self._simulated[recorder, condition]

    def place(self, condition: str) -> Place:
        """Where a condition lies on the grid."""
        return self._places.get(condition, {})

    def gain_db(self, condition: str) -> float:
        return self.playback.gain_db + self.conditions[condition].level_db

    def calibration_source(self, detector: str, recorder: str, condition: str) -> tuple[str, str]:
        """The recorder and condition whose reference clips calibrate a row."""
        source = self.detectors[detector].calibrate_on
        recorders = [DIGITAL, *self.recorders]
        if source is None:
            return recorder, condition
        if source in recorders:
            return source, condition
        if source in self.conditions:
            return recorder, source
        recorder, _, condition = source.partition("/")
        if recorder in recorders and condition in self.conditions:
            return recorder, condition
        cure = suggest(source, [*recorders, *self.conditions])
        raise ValueError(f"detectors.{detector}.calibrate_on: `{source}` is no recorder or condition. {cure}")


def load_session(path: Path) -> Session:
    return load_yaml(path, Session)
