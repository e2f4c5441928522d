"""The table of trigger kinds that sessions and recipes can name, and the kind that combines others."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from harness.io.audio import Audio, Samples
from harness.io.mistakes import Mistake
from harness.io.storage import key_of
from harness.io.yaml import suggest
from harness.triggers.base import Signal, Trigger
from harness.triggers.effects import Delay, DistortionEffect, Equaliser, Prosody, ReverbEffect
from harness.triggers.published import (
    Cluster,
    EmoBack,
    JingleBack,
    Natural,
    Pbsm,
    Sine,
    Tremolo,
    TrojanRoom,
    Ultrasonic,
)
from harness.triggers.python import PythonTrigger
from harness.triggers.synthetic import Call, Chirp, NoiseBurst

if TYPE_CHECKING:
    from torch import Tensor


class Chain(Trigger):
    """Several triggers, one after the other."""

    kind: Literal["chain"] = "chain"
    steps: list["TriggerSpec"] = Field(min_length=1, max_length=16)
    """The triggers, in the order in which they are applied."""

    @field_validator("steps")
    @classmethod
    def _keep_the_clip(cls, steps: list[Trigger]) -> list[Trigger]:
        if replacing := [step.name for step in steps if step.replaces_clip]:
            raise ValueError(f"`{replacing[0]}` replaces the clip, so it cannot be part of a chain")
        return steps

    @property
    def name(self) -> str:
        return "+".join(step.name for step in self.steps)

    @property
    def highest_hz(self) -> float:
        return max(step.highest_hz for step in self.steps)

    @property
    def is_added(self) -> bool:
        return all(step.is_added for step in self.steps)

    def seeded(self, seed: int) -> Self:
        return self.model_copy(update={"steps": [step.seeded(seed) for step in self.steps]})

    def sound_over(self, samples: Samples, sample_rate: int) -> Signal:
        sound = np.zeros(len(samples))
        for step in self.steps:
            sound += step.sound_over(samples, sample_rate)
            samples = step.apply(Audio(samples, sample_rate)).samples
        return sound

    def key(self) -> str | None:
        keys = [step.key() for step in self.steps]
        return None if None in keys else key_of(self.kind, keys)

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        for step in self.steps:
            samples = step.apply(Audio(samples, sample_rate)).samples
        return samples

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        for step in self.steps:
            clips = step.change_batch(clips, sample_rate)
        return clips


PublishedKind = Sine | Ultrasonic | Natural | TrojanRoom | JingleBack | Pbsm | EmoBack | Tremolo | Cluster
GeneralKind = (
    Chirp | NoiseBurst | Call | ReverbEffect | Equaliser | DistortionEffect | Delay | Prosody | Chain
)
AnyKind = PublishedKind | GeneralKind | PythonTrigger
KINDS = {kind.model_fields["kind"].default: kind for kind in get_args(AnyKind)}


def _with_kind(given: Any) -> Any:
    if not isinstance(given, dict | Trigger):
        raise ValueError("this needs keys and values, as in {kind: sine} or {python: mine.py:chirp}")
    if not isinstance(given, dict):
        return given
    if "python" in given:
        if given.get("kind", "python") != "python":
            raise Mistake("give either `kind` or `python`", "kind")
        return given | {"kind": "python"}
    built_in = [kind for kind in KINDS if kind != "python"]
    if not isinstance(kind := given.get("kind"), str):
        raise ValueError(f"add `python: file.py:function`, or a `kind`. Choose from: {', '.join(built_in)}")
    if kind not in KINDS:
        raise Mistake(f"there is no trigger of kind `{kind}`. {suggest(kind, built_in)}", "kind")
    return given


TriggerSpec = Annotated[AnyKind, Field(discriminator="kind"), BeforeValidator(_with_kind)]
