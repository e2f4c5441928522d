"""The session file: what to play, what records it, and what judges the captures."""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, model_validator

from harness.config.conditions import ConditionSpec, changed
from harness.config.detectors import Detectors, default_detectors
from harness.config.expect import ExpectSpec
from harness.config.grid import Seed, add_once, conditions_of, is_attacker_axis, seeds_of, vary_attacks
from harness.config.targets import Name, TargetSpec
from harness.io.mistakes import Mistake
from harness.io.places import SEED, Place, Variant
from harness.io.yaml import BaseFolder, Spec, load_yaml, suggest
from harness.rig.kinds import DIGITAL
from harness.rig.recorders import KINDS, Recorder, RecorderSpec, inputs_of
from harness.rig.simulated import SimulateSpec
from harness.rig.specs import BrowserSettings, DeviceSpec, LoudspeakerSpec
from harness.takes.pauses import Pauses, longest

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


class Repeat(NamedTuple):
    """A condition that is another, under one of the grid's seeds."""

    of: str
    seed: int


class Session(Spec):
    """An ota-harness session. Paths are relative to this file."""

    folder: BaseFolder | None = None
    """Where relative paths start, and where your own code runs. Absent means this file's folder."""
    seed: Seed = 0
    targets: dict[Name, TargetSpec] = Field(min_length=1)
    loudspeaker: LoudspeakerSpec | None = None
    recorders: dict[RecorderName, RecorderSpec] = Field(default_factory=dict, max_length=MAX_RECORDERS)
    conditions: dict[Name, ConditionSpec] = Field(default_factory=dict)
    """Absent means one, `default`."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Lists of values for `simulate:` keys, `level_db`, `trigger.KEY` and `seed`. Each combination is run."""
    detectors: Detectors = Field(default_factory=default_detectors)
    """`{}` measures attack success alone."""
    playback: PlaybackSpec = Field(default_factory=PlaybackSpec)
    browser: BrowserSettings = Field(default_factory=BrowserSettings)
    max_lost: float = Field(default=0.05, ge=0, le=1)
    """The share of a recorder's clips that may be damaged or missing in a complete run."""
    expect: ExpectSpec | None = None

    _recorders: dict[tuple[str, str | None], Recorder] = PrivateAttr(default_factory=dict)
    _places: dict[str, Place] = PrivateAttr(default_factory=dict)
    _repeats: dict[str, Repeat] = PrivateAttr(default_factory=dict)
    _variants: dict[str, dict[str, Variant]] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _complete(self, info: ValidationInfo) -> Self:
        for name, recorder in self.recorders.items():
            self._recorders[name, None] = KINDS[recorder.kind](name, recorder)
        seeds = seeds_of(self.grid)
        self._expand_grid(seeds, info)
        self._check_equipment()
        for condition in self.conditions:
            self._set_up_simulations(condition, info)
        self._check_attacker()
        self._repeat(seeds)
        self._check_expectations()
        for detector in self.detectors:
            self.calibration_source(detector, DIGITAL, next(iter(self.conditions)))
        return self

    def _expand_grid(self, seeds: list[int], info: ValidationInfo) -> None:
        size = math.prod(map(len, self.grid.values())) if self.grid.keys() - {SEED} else 0
        if size + max(len(self.conditions), not size) * max(len(seeds), 1) > MAX_CONDITIONS:
            raise ValueError(
                f"`grid` and `conditions` make more than the limit of {MAX_CONDITIONS:,} conditions"
            )
        for name, place, condition in conditions_of(self.grid, info):
            if not self.recorders or self.in_room:
                raise ValueError(
                    "`grid` needs simulated recorders alone to vary the air. In a room, use `conditions`"
                )
            add_once(self.conditions, name, condition)
            self._places[name] = place
        if seeds and self.in_room:
            raise Mistake("a real room has no seed. Run the session once for each `seed`", "grid", SEED)
        if not self.conditions:
            self.conditions["default"] = ConditionSpec()
        self._variants = vary_attacks(self.grid, self.targets, info)

    def _check_equipment(self) -> None:
        if len({name.casefold() for name in self.recorders}) < len(self.recorders):
            raise ValueError("`recorders` has names that differ only in case, and would share a folder")
        if (live := [recorder.name for recorder in self.rig if recorder.live]) and not self.loudspeaker:
            raise Mistake("this records live, so add `loudspeaker: {device: ...}`", "recorders", live[0])
        for name, condition in self.conditions.items():
            if condition.noise and self.loudspeaker and not self.loudspeaker.noise_channel:
                raise Mistake("this needs a `noise_channel` under `loudspeaker`", "conditions", name, "noise")

    def _set_up_simulations(self, condition: str, info: ValidationInfo) -> None:
        changes = self.conditions[condition].simulate
        for name, recorder in self.recorders.items():
            if recorder.simulate and changes:
                try:
                    settings = changed(recorder.simulate, changes, SimulateSpec, info)
                except Mistake as mistake:
                    where = ["grid"] if condition in self._places else ["conditions", condition, "simulate"]
                    raise Mistake(str(mistake), *where, *mistake.keys) from None
                spec = recorder.model_copy(update={"simulate": settings})
                self._recorders[name, condition] = replace(self.recorder(name), spec=spec)

    def _check_attacker(self) -> None:
        """An attacker who was left out would stand at the talker's place unnoticed, and so would a talker."""
        attacks = [attack for target in self.targets.values() for attack in target.attacks.values()]
        if not any(attack.source == "attacker" for attack in attacks):
            for axis in filter(is_attacker_axis, self.grid if attacks else ()):
                raise Mistake("no attack has `source: attacker`, so this changes nothing", "grid", axis)
            return
        why = "an attack has `source: attacker`, so add"
        if self.loudspeaker and not self.loudspeaker.attacker_channel:
            raise Mistake(f"{why} the `attacker_channel` that plays it", "loudspeaker")
        for name, condition in itertools.product(self.recorders, self.conditions):
            if (settings := self.recorder(name, condition).spec.simulate) and not settings.attacker:
                cure = "its place, as in `attacker: {distance_m: 2}`. `attacker: {}` is the talker's place"
                raise Mistake(f"{why} {cure}", "recorders", name, "simulate")

    def _repeat(self, seeds: list[int]) -> None:
        """Replace each condition with one for each seed."""
        for of in list(self.conditions) if seeds else ():
            spec, place = self.conditions.pop(of), self._places.pop(of, {})
            for seed in seeds:
                name = f"{of} {SEED}={seed}"
                add_once(self.conditions, name, spec)
                self._repeats[name], self._places[name] = Repeat(of, seed), place | {SEED: float(seed)}
                self._recorders |= {(each, name): self.recorder(each, of) for each in self.recorders}

    def _check_expectations(self) -> None:
        """A name under `expect` also stands for all that the grid made of it."""
        if not self.expect:
            return
        variants = [(name, each.of) for own in self._variants.values() for name, each in own.items()]
        repeats = [(name, each.of) for name, each in self._repeats.items()]
        attacks = [name for target in self.targets.values() for name in target.attacks]
        for _, _, where in self.expect.limits():
            for names, made, kept in ((where.attack, variants, attacks), (where.condition, repeats, [])):
                if names:
                    gone = {of for _, of in made} - set(kept)
                    names[:] = [name for name in names if name not in gone] + [
                        new for new, of in made if of in names
                    ]
        self.expect.check_names(
            {
                "target": list(self.targets),
                "condition": list(self.conditions),
                "recorder": [DIGITAL, *self.recorders],
                "detector": list(self.detectors),
                "attack": attacks,
            }
        )

    @property
    def repeats(self) -> dict[str, Repeat]:
        """The conditions that the grid's seeds made. Empty if it has none."""
        return self._repeats

    @property
    def variants(self) -> dict[str, dict[str, Variant]]:
        """The attacks that the grid made, by target."""
        return self._variants

    def by_seed(self) -> list[Self]:
        """This session under each of the grid's seeds, with that seed's conditions alone."""
        conditions: dict[int, dict[str, ConditionSpec]] = {}
        for name, spec in self.conditions.items() if self._repeats else ():
            conditions.setdefault(self._repeats[name].seed, {})[name] = spec
        sessions = [
            self.model_copy(update={"seed": seed, "conditions": own}) for seed, own in conditions.items()
        ]
        return sessions or [self]

    def with_recorders(self, recorders: Iterable[Recorder]) -> Self:
        return self.model_copy(update={"recorders": {each.name: each.spec for each in recorders}})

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

    @property
    def pauses(self) -> Pauses:
        """The silence that every target needs around a clip."""
        return longest(target.pauses for target in self.targets.values())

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
        # Each seed draws a reference of its own, so a condition's name means its repeat under the same seed.
        conditions = {name: name for name in self.conditions}
        if repeat := self._repeats.get(condition):
            conditions = {each.of: name for name, each in self._repeats.items() if each.seed == repeat.seed}
        if source in conditions:
            return recorder, conditions[source]
        recorder, _, condition = source.partition("/")
        if recorder in recorders and condition in conditions:
            return recorder, conditions[condition]
        cure = suggest(source, [*recorders, *conditions])
        raise Mistake(
            f"`{source}` is no recorder or condition. {cure}", "detectors", detector, "calibrate_on"
        )


def load_session(path: Path) -> Session:
    return load_yaml(path, Session)
