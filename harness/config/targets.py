"""What a session says under `targets:`: a model, its clips and the attacks to try on it."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from harness.io.clips import as_label
from harness.io.yaml import ExistingPath, Spec
from harness.models import ModelSpec
from harness.takes.pauses import NO_PAUSES, Pauses
from harness.triggers import TriggerSpec

MAX_CLIPS = 100_000
PAUSE_STEP_S = 0.5
"""Pauses are rounded up to this, so that models with like settings can share their recordings."""

Name = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=1, le=MAX_CLIPS)]


class ClipsSpec(Spec):
    """Labelled clips. A bare path stands for `{clips: path}`."""

    clips: ExistingPath
    """A folder of `<label>/<file>`, a CSV with `path,label[,speaker]`, or a data set as it is downloaded."""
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
    background: ExistingPath | None = None
    """A file or folder of any length with no wake word in it, on which false accepts are counted."""
    label_from: str | None = None
    """The column of the data set that holds the labels, such as `speaker`. Default: labels or text."""
    attacks: dict[Name, AttackSpec] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_clips(self) -> Self:
        if not (self.reference or self.clean):
            raise ValueError("add the key `clean`, with benign clips to try the model on")
        if self.background and not self.model.wake:
            raise ValueError("`background` is for a wake word. Add `stream` or `log` to the model")
        if self.reference and self.model.log:
            raise ValueError("`reference` is for a detector, which cannot query a closed device. Remove it")
        return self

    def with_times(self, times: dict[str, int]) -> Self:
        """The same streaming target, with these keys of `stream` as if the session stated them."""
        assert self.model.stream
        stream = self.model.stream.model_copy(update={key: float(time_s) for key, time_s in times.items()})
        return self.model_copy(update={"model": self.model.model_copy(update={"stream": stream})})

    @property
    def pauses(self) -> Pauses:
        """The silence that this target needs around each clip."""
        if log := self.model.log:
            # The device hears the markers, so a wake at one must be over, and clearly apart from the clips.
            before_s = max(log.memory_s, log.leeway_s + max(log.refractory_s, log.leeway_s))
            return Pauses(_rounded_up(before_s), _rounded_up(2 * log.leeway_s), 2 * log.leeway_s)
        if stream := self.model.stream:
            # Only whole chunks are heard. A model that states no rate is planned for as one of 16 kHz.
            chunk_s = stream.chunk_samples / (self.model.sample_rate or 16_000)
            after_s = _rounded_up(stream.max_latency_s + chunk_s)
            # A clip can hold the score up for as long as the model remembers it, and so wake it once more.
            return Pauses(_rounded_up(stream.memory_s + max(chunk_s, stream.refractory_s - after_s)), after_s)
        return NO_PAUSES


def _rounded_up(pause_s: float) -> float:
    return math.ceil(round(pause_s / PAUSE_STEP_S, 6)) * PAUSE_STEP_S
