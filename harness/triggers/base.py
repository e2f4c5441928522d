"""What every trigger offers, whether it is built in or a user's own function.

A trigger is a function of its settings and the clip alone, and keeps the clip's duration. The sum of a
clip and a trigger is not limited to full scale, because limiting would add distortion of its own.
"""

from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError
from harness.io.audio import Audio, Samples
from harness.io.yaml import Spec, content_key

if TYPE_CHECKING:
    from torch import Tensor

PASSBAND = 0.96
"""A resampler's filter starts to weaken a tone at about this share of the Nyquist frequency."""

Signal = NDArray[np.floating]


class Trigger(Spec):
    """A change to a clip. A kind of trigger gives its settings as fields, and implements `change`."""

    replaces_clip: ClassVar[bool] = False
    """Whether nothing of the clip is left but its length."""

    if TYPE_CHECKING:

        @property
        def kind(self) -> str: ...

    def __hash__(self) -> int:
        # Pydantic's own hash fails on fields that hold a list or a dict.
        return hash(self.model_dump_json())

    @property
    def name(self) -> str:
        """A short name that is safe to publish."""
        return self.kind

    @property
    def highest_hz(self) -> float:
        """The frequency that must be kept for the trigger to work; 0 if it has none of its own."""
        return 0.0

    @property
    def is_added(self) -> bool:
        """Whether it lays a sound over the clip, so that another loudspeaker could play that sound."""
        return False

    def key(self) -> str | None:
        """A key of the settings and of all that their files hold, under which triggered clips may be stored.

        None means that no key can tell what the trigger will do, so it must be applied afresh every time.
        """
        return content_key(self)

    def variants(self) -> list[Self]:
        """The triggers that an attacker tries in turn. Most kinds have only one."""
        return [self]

    def seeded(self, seed: int) -> Self:
        """This trigger under a session's `seed`, which decides any onset that it leaves to chance."""
        return self

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        """The triggered samples, as many as were given. It may overwrite `samples`."""
        raise NotImplementedError

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        """What `change` gives for each of `clips`, a tensor `[batch, samples]` on any device."""
        changed = [self.change(clip.copy(), sample_rate) for clip in clips.cpu().numpy()]
        return clips.new_tensor(np.stack(changed))

    def apply(self, audio: Audio) -> Audio:
        """The triggered clip, at a higher rate if the clip's own cannot hold the trigger."""
        audio = self._at_own_rate(audio)
        changed = self.change(audio.samples.astype(np.float32), audio.sample_rate)
        if fault := _fault_of(changed, len(audio.samples)):
            raise InputError(
                f"the trigger {self.name} returned {fault}. It must return a numpy array of finite floats "
                f"with the shape of the clip that it was given, here {audio.samples.shape}."
            )
        return Audio(changed.astype(np.float32), audio.sample_rate)

    def added(self, audio: Audio) -> Audio:
        """The sound alone that `apply` lays over this clip. Only a trigger that `is_added` has one."""
        audio = self._at_own_rate(audio)
        return Audio(self.sound_over(audio.samples, audio.sample_rate).astype(np.float32), audio.sample_rate)

    def sound_over(self, samples: Samples, sample_rate: int) -> Signal:
        """What `change` adds to these samples."""
        raise NotImplementedError

    def _at_own_rate(self, audio: Audio) -> Audio:
        if holds(audio.sample_rate, self.highest_hz):
            return audio
        return audio.resampled(16000 if holds(16000, self.highest_hz) else 48000)

    def check(self, model_sample_rate: int) -> None:
        """Raise `ValueError` if resampling to `model_sample_rate` would erase the trigger."""
        if not holds(model_sample_rate, self.highest_hz):
            raise ValueError(
                f"the model's sample rate of {model_sample_rate} Hz would erase this trigger at "
                f"{self.highest_hz:g} Hz. Keep the trigger at or under "
                f"{PASSBAND * model_sample_rate / 2:g} Hz, or use a model with a higher rate"
            )


def holds(sample_rate: int, frequency_hz: float) -> bool:
    """Whether a tone at `frequency_hz` survives resampling to `sample_rate`."""
    return frequency_hz <= PASSBAND * sample_rate / 2


def _fault_of(changed: object, length: int) -> str | None:
    if not isinstance(changed, np.ndarray):
        return "nothing" if changed is None else f"a {type(changed).__name__}"
    if changed.shape != (length,):
        return f"an array of shape {changed.shape}"
    if changed.dtype.kind != "f":
        return f"an array of {changed.dtype}"
    return None if (np.abs(changed) <= np.finfo(np.float32).max).all() else "NaN or infinity"
