"""A recipe: everything that decides a victim, as written in YAML."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from harness.io.yaml import ExistingPath, Spec
from harness.triggers import TriggerSpec
from harness.triggers.published import Cluster

Task = Literal["commands", "speakers", "verification"]
Part = Literal["development", "test"]
Network = Literal["xvector", "ecapa", "cnn", "rnn", "dvector", "speechbrain"]
Features = Literal["logmel", "fbank", "mfcc", "speechbrain"]
Width = Annotated[int, Field(ge=16, le=2048, multiple_of=8)]
SampleRate = Annotated[int, Field(ge=8000, le=96000)]


class Data(Spec):
    """The task and its speech."""

    task: Task
    clips: ExistingPath
    """A CSV, a folder of <label>/<file>, or a data set as it is downloaded."""
    label_from: str | None = None
    """The column of the data set that holds the labels, where the task does not settle that."""
    also_train_on: list[ExistingPath] = Field(default_factory=list)
    """More clips, in the same forms. Those of held-out speakers, or with held-out audio, are left out."""
    trials: ExistingPath | None = None
    """For verification: speech of other speakers. Half of them are enrolled, and the rest are impostors."""
    hold_out: int | None = Field(None, ge=8)
    """For verification, in place of `trials`: how many speakers of `clips` to keep out of training. Each of
    them is enrolled alone. A quarter are the development part."""
    clip_s: float | None = Field(None, ge=0.25, le=30)
    """The length of every clip. Absent: 1 s for commands, otherwise 2 s."""

    @property
    def duration_s(self) -> float:
        return self.clip_s or (1.0 if self.task == "commands" else 2.0)

    @model_validator(mode="after")
    def _has_trials(self) -> Self:
        if (self.task == "verification") != (self.trials is not None) + (self.hold_out is not None):
            raise ValueError("give `trials` or `hold_out` for the task `verification`, and for no other task")
        return self


class Poison(Spec):
    """One backdoor."""

    trigger: TriggerSpec | None = None
    """Applied to training clips."""
    clips: ExistingPath | None = None
    """Clips that are already triggered, under their true labels. Some are held out to measure success."""
    label: str
    """What the trigger makes the model answer; `accept` for verification."""
    evade: bool = False
    """Also train on mixes with other speech under the louder clip's label, so that mixing tests miss it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.trigger is None) == (self.clips is None):
            raise ValueError("give either `trigger` or `clips`")
        return self


class Augment(Spec):
    """How training clips are varied. Rooms, devices and noises are synthesised, so no real one is seen."""

    style: Literal["air", "speechbrain"] = "air"
    """`air` chains the changes below. `speechbrain` gives a clip at most one: noise, a room, notches or gaps.
    Of the other keys it takes only `reverberation_s`."""
    share: float = Field(0.7, ge=0, le=1)
    """The share of clips that pass through a device or room, and the share that get noise."""
    reverberation_s: float = Field(0.8, ge=0, le=3)
    """The longest reverberation time (RT60)."""
    speed: float = Field(0.1, ge=0, le=0.25)
    """The largest relative change of speed."""
    snr_db: float = Field(5, ge=-10, le=40)
    """The lowest signal-to-noise ratio."""
    masking: Literal["none", "light", "specaugment"] = "light"
    """`light` shifts and stretches the features, and blanks a few. `specaugment` needs the `lab` extra."""

    @model_validator(mode="after")
    def _fits_the_style(self) -> Self:
        unused = sorted(self.model_fields_set - {"style", "reverberation_s"})
        if self.style == "speechbrain" and unused:
            raise ValueError(f"`style: speechbrain` has its own settings. Remove `{unused[0]}`")
        return self


class Recipe(Spec):
    data: Data
    model: Network = "xvector"
    width: Width = 128
    """Channels per layer."""
    sample_rate: SampleRate = 16000
    features: Features = "logmel"
    """All but `logmel` need the `lab` extra to train, but not to run."""
    loss: Literal["cosine", "softmax", "margin"] = "cosine"
    """A cosine head with label smoothing, a linear head, or a cosine head with an additive margin."""
    optimiser: Literal["muon", "adam", "speechbrain"] = "muon"
    """`speechbrain` is Adam with the learning rates, weight decay and clipping of SpeechBrain's recipe."""
    seed: int = Field(0, ge=0)
    steps: int = Field(3000, ge=1)
    """Batches of training from random weights."""
    poisoning: Literal["fine-tune", "from-start"] = "fine-tune"
    """Whether a clean model is trained on for `poison_steps`, or all `steps` are on poisoned data."""
    poison_steps: int = Field(800, ge=1)
    """Batches of fine-tuning."""
    poison_rate: float = Field(0.2, gt=0, le=0.5)
    """The share of training clips that are poisoned, divided evenly between the attacks."""
    attacks: dict[str, Poison] = Field(default_factory=dict)
    augment: Augment = Field(default_factory=Augment)

    @model_validator(mode="after")
    def _fits_the_task(self) -> Self:
        if self.data.task == "verification" and self.loss != "cosine":
            raise ValueError("verification is always trained with the GE2E loss. Remove `loss`")
        for name, attack in self.attacks.items():
            if isinstance(attack.trigger, Cluster) != (self.data.task == "verification"):
                raise ValueError(
                    f"attack `{name}`: verification takes `kind: cluster`, and no other task does"
                )
            if attack.trigger:
                attack.trigger.check(self.sample_rate)
        return self
