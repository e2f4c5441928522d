"""A bench plan: which victims meet which attacks, channels and detectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from harness.io.yaml import AnyPath, ExistingPath, Spec, suggest
from harness.lab.recipe import Part, Poison, Recipe
from harness.rig.kinds import DIGITAL
from harness.triggers import TriggerSpec
from step import METHODS

NO_ATTACK = "none"


class Attack(Spec):
    trigger: TriggerSpec
    sample_rate: int | None = Field(None, ge=8000, le=96000)
    """Replaces the recipe's, for a trigger that needs a wideband victim."""
    evade: bool = False
    """Trains against the detector. This is no published attack, so its rows are in details.csv alone."""


class Channel(Spec):
    """Simulated air: measured responses, and noise at a fixed level."""

    room: ExistingPath
    """A measured response already holds the loudspeaker and the microphone that it was measured with."""
    loudspeaker: ExistingPath | None = None
    noise: ExistingPath
    noise_db: float = Field(le=0)
    """The noise's RMS level, in dB relative to full scale. Speech keeps its level."""


class Experiment(Spec):
    """One clean model, and a poisoned copy for each attack."""

    recipe: Recipe
    label: str
    """What every trigger makes the model answer."""
    attacks: list[str] = Field(min_length=1)
    """Names under the plan's `attacks`, or `none` for the clean model."""
    detectors: dict[str, list[str]] = Field(min_length=1)
    """For `digital` and for channels of the plan, the methods to run."""


class RoomSession(Spec):
    """A session that is run last, with the bench's victims."""

    session: ExistingPath
    inputs: AnyPath
    """Where the session expects <task>-<model>-<attack>.safetensors and <task>/{reference,clean}.csv."""


@dataclass(frozen=True)
class Case:
    """One victim of a plan."""

    attack: str
    label: str
    recipe: Recipe
    detectors: dict[str, list[str]]

    @property
    def name(self) -> str:
        return f"{self.recipe.data.task}-{self.recipe.model}-{self.attack}"

    @property
    def poison(self) -> Poison | None:
        return self.recipe.attacks.get(self.attack)


class Plan(Spec):
    part: Part = "test"
    """Whose clips to measure. Choose settings on `development`, and report on `test`."""
    reference: int = Field(200, ge=1)
    """The most reference clips; likewise `clean` and `triggered`."""
    clean: int = Field(200, ge=1)
    triggered: int = Field(100, ge=1)
    false_alarm_rate: float = Field(0.05, gt=0, lt=1)
    attacks: dict[str, Attack]
    channels: dict[str, Channel] = Field(default_factory=dict)
    experiments: list[Experiment] = Field(min_length=1)
    room: RoomSession | None = None

    def cases(self) -> Iterator[Case]:
        for experiment in self.experiments:
            for name in experiment.attacks:
                settings = dict(experiment.recipe)
                if attack := self.attacks.get(name):
                    poison = Poison(trigger=attack.trigger, label=experiment.label, evade=attack.evade)
                    settings["attacks"] = {name: poison}
                    settings["sample_rate"] = attack.sample_rate or experiment.recipe.sample_rate
                yield Case(name, experiment.label, Recipe(**settings), experiment.detectors)

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        if NO_ATTACK in self.attacks or DIGITAL in self.channels:
            raise ValueError(
                f"the attack `{NO_ATTACK}` and the channel `{DIGITAL}` are built in. Rename yours"
            )
        for experiment in self.experiments:
            if experiment.recipe.attacks:
                raise ValueError("an experiment's recipe takes no `attacks`. List them beside it")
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
