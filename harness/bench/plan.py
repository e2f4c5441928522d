"""A bench plan: which victims meet which attacks, channels and detectors."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from harness.config.session import RecorderName
from harness.io.yaml import AnyPath, ExistingPath, Spec, suggest
from harness.lab.recipe import Part, Poison, Recipe, SampleRate
from harness.models import ModelSpec
from harness.rig.kinds import DIGITAL
from harness.rig.simulated import SimulateSpec
from harness.triggers import TriggerSpec
from step import METHODS

NO_ATTACK = "none"


class BenchAttack(Spec):
    trigger: TriggerSpec
    label: str | None = None
    """Replaces the experiment's label."""
    sample_rate: SampleRate | None = None
    """Replaces the recipe's rate, for a trigger that needs a wideband victim."""
    evade: bool = False
    """Trains against the detector. This is no published attack, so its rows are in details.csv alone."""
    family: str | None = None
    """How victims.csv groups this attack with others. Absent means the trigger's kind."""
    held_out: bool = False
    """Marks, in victims.csv, an attack that nothing may be tuned on."""


class BenchChannel(SimulateSpec):
    """Simulated air, with the keys of a session's `simulate:`."""

    noise_db: float | None = Field(None, le=0)
    """In place of `snr_db`: the noise's RMS level in dBFS, with the speech at the level of its clips."""

    @model_validator(mode="after")
    def _one_level(self) -> Self:
        if self.noise_db is not None and self.snr_db is not None:
            raise ValueError("give `noise_db` or `snr_db`, not both")
        return self


class Experiment(Spec):
    """One clean model, and a poisoned one for each attack."""

    recipe: Recipe
    pretrained: ModelSpec | None = None
    """Someone else's model, in place of training one. The recipe then gives only the clips and the seed."""
    label: str
    """What every trigger makes the model answer."""
    attacks: list[str] = Field(min_length=1)
    """Names under the plan's `attacks`, or `none` for the clean model."""
    detectors: dict[str, list[str]] = Field(min_length=1)
    """For `digital` and for channels of the plan, the methods to run."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.recipe.attacks:
            raise ValueError("an experiment's recipe takes no `attacks`. List them beside it")
        if self.pretrained and self.recipe.data.hold_out:
            raise ValueError("a `pretrained` model has no threshold for `hold_out`. Give `trials`")
        if self.pretrained and self.attacks != [NO_ATTACK]:
            raise ValueError(f"a `pretrained` model cannot be poisoned. Write `attacks: [{NO_ATTACK}]`")
        return self


class RoomSession(Spec):
    """A session that is run last, with the bench's victims."""

    session: ExistingPath
    inputs: AnyPath
    """Where the session expects <task>-<model>-<attack>.safetensors and <task>/{reference,clean}.csv."""


@dataclass(frozen=True)
class Case:
    """One model of a plan, poisoned or not."""

    experiment: Experiment
    attack: str = NO_ATTACK
    spec: BenchAttack | None = None

    @property
    def label(self) -> str:
        return (self.spec and self.spec.label) or self.experiment.label

    @property
    def recipe(self) -> Recipe:
        settings = dict(self.experiment.recipe)
        if spec := self.spec:
            poison = Poison(trigger=spec.trigger, label=self.label, evade=spec.evade)
            settings["attacks"] = {self.attack: poison}
            settings["sample_rate"] = spec.sample_rate or settings["sample_rate"]
        return Recipe(**settings)

    @property
    def network(self) -> str:
        return "pretrained" if self.experiment.pretrained else self.experiment.recipe.model

    @property
    def name(self) -> str:
        return f"{self.experiment.recipe.data.task}-{self.network}-{self.attack}"

    @property
    def full_name(self) -> str:
        """Unique within a plan."""
        return f"{self.name}-seed{self.experiment.recipe.seed}"


class BenchPlan(Spec):
    part: Part = "test"
    """Whose clips to measure. Choose settings on `development`, and report on `test`."""
    reference: int = Field(200, ge=1)
    """The most reference clips; likewise `clean` and `triggered`."""
    clean: int = Field(200, ge=1)
    triggered: int = Field(100, ge=1)
    false_alarm_rate: float = Field(0.05, gt=0, lt=1)
    attacks: dict[RecorderName, BenchAttack]
    channels: dict[RecorderName, BenchChannel] = Field(default_factory=dict)
    experiments: list[Experiment] = Field(min_length=1)
    room: RoomSession | None = None

    def cases(self) -> list[Case]:
        return [
            Case(each, name, self.attacks.get(name)) for each in self.experiments for name in each.attacks
        ]

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if NO_ATTACK in self.attacks:
            raise ValueError(f"the attack `{NO_ATTACK}` is built in. Rename yours")
        for experiment in self.experiments:
            _check("attack", experiment.attacks, [NO_ATTACK, *self.attacks])
            _check("channel", list(experiment.detectors), [DIGITAL, *self.channels])
            _check(
                "method", [name for names in experiment.detectors.values() for name in names], list(METHODS)
            )
        names = [(case.name, case.recipe.seed) for case in self.cases()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0][0]} is listed twice with one seed. Remove one, or change its seed")
        return self


def _check(kind: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"there is no {kind} `{name}`. {suggest(name, known)}")
