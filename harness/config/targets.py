"""What a session says under `targets:`: a model, its clips and the attacks to try on it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from harness.io.clips import as_label
from harness.io.yaml import ExistingPath, Spec
from harness.models import ModelSpec
from harness.triggers import TriggerSpec

MAX_CLIPS = 100_000

Name = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=1, le=MAX_CLIPS)]


class ClipsSpec(Spec):
    """Labelled clips. A bare path stands for `{clips: path}`."""

    clips: ExistingPath
    """A folder of `<label>/<file>`, or a CSV with `path,label[,speaker]`."""
    count: Count | None = None
    """How many to draw. Absent means every clip."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        return {"clips": given} if isinstance(given, str) else given


class AttackSpec(Spec):
    label: Annotated[str, Field(min_length=1), AfterValidator(as_label)]
    """The label that the attacker wants."""
    trigger: TriggerSpec | None = None
    """Applied to clean clips."""
    clips: ExistingPath | None = None
    """Clips that are already triggered, under their true labels."""
    count: Count | None = None
    source: Literal["talker", "attacker"] = "talker"
    """Who plays the trigger. `attacker` is a second loudspeaker, with a place of its own."""
    speech: bool = True
    """`false` plays the trigger with no speech at all."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.trigger is None) == (self.clips is None):
            raise ValueError("give either `trigger` or `clips`")
        if (self.source == "attacker" or not self.speech) and not (self.trigger and self.trigger.is_added):
            raise ValueError(
                "`source: attacker` and `speech: false` need a `trigger` that adds a sound, "
                "such as `sine` or `natural`"
            )
        return self

    @property
    def has_alternatives(self) -> bool:
        """Whether the trigger is several, of which an attacker needs only one to work."""
        return self.trigger is not None and len(self.trigger.variants()) > 1


class TargetSpec(Spec):
    model: ModelSpec
    reference: ClipsSpec | None = None
    """Benign clips that calibrate the detector. Without them, a run measures attack success alone."""
    clean: ClipsSpec | None = None
    """Other benign clips, which measure accuracy and false alarms. A run needs them."""
    attacks: dict[Name, AttackSpec] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_clips(self) -> Self:
        if not (self.reference or self.clean):
            raise ValueError("add the key `clean`, with benign clips to try the model on")
        return self
