"""The session file: what to play, what records it, and what judges the captures."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, model_validator

from harness.config.conditions import ConditionSpec, Place, expand_grid, override
from harness.config.detectors import Detectors, default_detectors
from harness.config.expect import ExpectSpec
from harness.config.targets import Name, TargetSpec
from harness.io.yaml import BaseFolder, Spec, load_yaml, suggest
from harness.rig.kinds import DIGITAL
from harness.rig.recorders import KINDS, Recorder, RecorderSpec, inputs_of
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


class PlaybackSpec(Spec):
    gain_db: float = Field(default=-12.0, ge=-80, le=40)
    """One gain for every clip."""
    tail_s: float = Field(default=0.0, ge=0, le=5)
    """How much longer than its source each capture is, to keep the room's reverberation."""
    max_retakes: int = Field(default=2, ge=0, le=10)
    """How many more times a lost clip is played."""


class Session(Spec):
    """An ota-harness session. Paths are relative to this file."""

    folder: BaseFolder | None = None
    """Where relative paths start, and where your own code runs. Absent means this file's folder."""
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

    _recorders: dict[tuple[str, str | None], Recorder] = PrivateAttr(default_factory=dict)
    _places: dict[str, Place] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _complete(self, info: ValidationInfo) -> Self:
        for name, recorder in self.recorders.items():
            self._recorders[name, None] = KINDS[recorder.kind](name, recorder)
        self._expand_grid(info)
        if not self.conditions:
            self.conditions["default"] = ConditionSpec()
        self._check_equipment()
        for condition, spec in self.conditions.items():
            for name, recorder in self.recorders.items():
                if recorder.simulate:
                    where = "grid" if condition in self._places else f"conditions.{condition}.simulate"
                    changes = {"simulate": override(recorder.simulate, spec.simulate, where, info)}
                    changed = recorder.model_copy(update=changes)
                    self._recorders[name, condition] = replace(self.recorder(name), spec=changed)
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
        if not self.recorders or self.in_room:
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
        if (live := [recorder.name for recorder in self.rig if recorder.live]) and not self.loudspeaker:
            raise ValueError(f"recorders.{live[0]} records live, so add `loudspeaker: {{device: ...}}`")
        for name, condition in self.conditions.items():
            if condition.noise and self.loudspeaker and not self.loudspeaker.noise_channel:
                raise ValueError(f"conditions.{name}.noise needs a `noise_channel` under `loudspeaker`")

    def recorder(self, name: str, condition: str | None = None) -> Recorder:
        """The recorder of this name, with the settings that `condition` changes, if one is given."""
        return self._recorders.get((name, condition)) or self._recorders[name, None]

    @property
    def rig(self) -> list[Recorder]:
        """Every recorder, in the order of the file."""
        return [self.recorder(name) for name in self.recorders]

    @property
    def in_room(self) -> list[Recorder]:
        """The recorders that hear a real loudspeaker."""
        return [recorder for recorder in self.rig if recorder.in_room]

    @property
    def microphones(self) -> dict[str, DeviceSpec]:
        return inputs_of(self.rig).microphones

    def place(self, condition: str) -> Place:
        """A condition's value on each axis of the grid. It is empty if the condition is not on the grid."""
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
