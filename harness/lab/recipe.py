"""A recipe: everything that decides a victim, as written in YAML."""

from typing import Literal, Self

from pydantic import Field, model_validator

from harness.io.yaml import ExistingPath, Spec
from harness.triggers.published import CLUSTER_TONES_HZ, Cluster, TriggerSpec

Task = Literal["commands", "speakers", "verification"]
Part = Literal["development", "test"]
Network = Literal["xvector", "ecapa", "cnn", "rnn", "dvector"]


class Data(Spec):
    """The task and its speech."""

    task: Task
    clips: ExistingPath
    """A CSV, a folder of <label>/<file>, or Speech Commands or a LibriSpeech subset as they unpack."""
    also_train_on: list[ExistingPath] = Field(default_factory=list)
    """More clips, in the same forms, that are never held out."""
    trials: ExistingPath | None = None
    """For verification: speech of other speakers. Half of them are enrolled, and the rest are impostors."""
    clip_s: float | None = Field(None, ge=0.25, le=30)
    """The length of every clip. Absent: 1 s for commands, otherwise 2 s."""

    @property
    def duration_s(self) -> float:
        return self.clip_s or (1.0 if self.task == "commands" else 2.0)

    @model_validator(mode="after")
    def _has_trials(self) -> Self:
        if (self.task == "verification") != (self.trials is not None):
            raise ValueError("give `trials` for the task `verification`, and for no other task")
        return self


class Poison(Spec):
    """One backdoor."""

    trigger: TriggerSpec
    label: str
    """What the trigger makes the model answer; `accept` for verification."""
    evade: bool = False
    """Also train the backdoor to give way when mixed with other speech, as an honest label does."""


class Augment(Spec):
    """How training clips are varied. Rooms, devices and noises are synthesised, so no real one is seen."""

    share: float = Field(0.7, ge=0, le=1)
    """The share of clips that pass through a device or room, and the share that get noise."""
    reverberation_s: float = Field(0.8, ge=0, le=3)
    """The longest reverberation time (RT60)."""
    speed: float = Field(0.1, ge=0, le=0.25)
    """The largest relative change of speed."""
    snr_db: float = Field(5, ge=-10, le=40)
    """The lowest signal-to-noise ratio."""


class Recipe(Spec):
    data: Data
    model: Network = "xvector"
    width: int = Field(128, ge=16, le=2048, multiple_of=8)
    """Channels per layer."""
    sample_rate: int = Field(16000, ge=8000, le=96000)
    seed: int = Field(0, ge=0)
    steps: int = Field(3000, ge=1)
    """Batches of clean training."""
    poison_steps: int = Field(800, ge=1)
    """Batches of poisoned training, which starts from the clean model."""
    poison_rate: float = Field(0.2, gt=0, le=0.5)
    """The share of training clips that are poisoned, divided evenly between the attacks."""
    attacks: dict[str, Poison] = Field(default_factory=dict)
    augment: Augment = Field(default_factory=Augment)

    @model_validator(mode="after")
    def _attacks_fit(self) -> Self:
        for name, attack in self.attacks.items():
            if isinstance(attack.trigger, Cluster) != (self.data.task == "verification"):
                raise ValueError(
                    f"attack `{name}`: verification takes `kind: cluster`, and no other task does"
                )
            for trigger in attack_triggers(attack):
                trigger.check(self.sample_rate)
        return self


def attack_triggers(attack: Poison) -> list[TriggerSpec]:
    """The triggers that an attacker tries: Cluster's 20 tones, or the only one."""
    if isinstance(attack.trigger, Cluster):
        return [attack.trigger.model_copy(update={"tone": tone}) for tone in range(len(CLUSTER_TONES_HZ))]
    return [attack.trigger]
