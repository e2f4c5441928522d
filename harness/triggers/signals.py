"""The pieces of signal processing that several kinds of trigger share."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from harness.acoustics.fades import faded
from harness.io.audio import Samples, rms, to_samples
from harness.io.storage import seed_of
from harness.triggers.base import Signal, Trigger

if TYPE_CHECKING:
    from torch import Tensor

FADE_S = 0.005
"""Without fades, the clicks at a sound's ends would carry it into every band."""
PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}

Position = Literal["start", "middle", "end"] | Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, le=600)]


class AddedSound(Trigger):
    """A sound that is the same for every clip, and is added to it."""

    position: Position = "start"
    """`start`, `middle`, `end`, or a number from 0 (start) to 1 (end)."""
    onset_s: Seconds | tuple[Seconds, Seconds] | Literal["random"] | None = None
    """When the sound starts, in place of `position`. `random` or `[earliest, latest]` varies it by clip."""
    onset_seed: int | None = Field(None, ge=0)
    """Decides random onsets. Absent means the session's `seed`."""

    @model_validator(mode="after")
    def _starts_once(self) -> Self:
        if self.onset_s is not None and self.position != "start":
            raise ValueError("give either `position` or `onset_s`")
        if isinstance(self.onset_s, tuple) and self.onset_s[0] > self.onset_s[1]:
            raise ValueError("`onset_s` is [earliest, latest]")
        return self

    @property
    def is_added(self) -> bool:
        return True

    @property
    def _is_random(self) -> bool:
        return isinstance(self.onset_s, str | tuple)

    def seeded(self, seed: int) -> Self:
        return (
            self.model_copy(update={"onset_seed": seed})
            if self._is_random and self.onset_seed is None
            else self
        )

    def sound(self, sample_rate: int) -> Signal:
        """The sound at its level, before it is cut to the clip and faded."""
        raise NotImplementedError

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        return samples + self.sound_over(samples, sample_rate)

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        if self._is_random:
            return super().change_batch(clips, sample_rate)
        return clips + clips.new_tensor(self.sound_over(np.zeros(clips.shape[1], np.float32), sample_rate))

    def sound_over(self, samples: Samples, sample_rate: int) -> Signal:
        sound, placed = self.sound(sample_rate), np.zeros(len(samples))
        start = self._start(samples, max(len(samples) - len(sound), 0), sample_rate)
        if len(kept := sound[: len(placed[start:])]):
            placed[start : start + len(kept)] = faded(kept, sample_rate, FADE_S)
        return placed

    def _start(self, samples: Samples, spare: int, sample_rate: int) -> int:
        """Where the sound starts. It stays whole if that is within the first `spare` samples."""
        if self.onset_s is None:
            return int(spare * (PLACES[self.position] if isinstance(self.position, str) else self.position))
        if isinstance(self.onset_s, float):
            return to_samples(self.onset_s, sample_rate)
        first, last = (
            (0, spare) if self.onset_s == "random" else (to_samples(s, sample_rate) for s in self.onset_s)
        )
        # The places of its extremes tell a clip from others. Unlike a hash, rounding does not change them.
        chance = seed_of(self.onset_seed or 0, len(samples), samples.argmax(), samples.argmin())
        return first + chance % (max(min(last, spare) - first, 0) + 1)


def phase_of(frequency_hz: float | Signal, length: int, sample_rate: int) -> Signal:
    """The phase at each sample of an oscillation whose frequency may change from sample to sample."""
    return 2 * np.pi * np.cumsum(np.broadcast_to(frequency_hz, length)) / sample_rate


def sine(frequency_hz: float | Signal, length: int, sample_rate: int) -> Signal:
    return np.sin(phase_of(frequency_hz, length, sample_rate))


def white_noise(duration_s: float, sample_rate: int, seed: int) -> Signal:
    """Noise that is the same sound at every sample rate, up to each one's Nyquist frequency.

    It is drawn as a spectrum from the lowest bin upwards, and the bins' spacing depends on the duration only.
    """
    whole_s = np.ceil(duration_s * 4) / 4
    length = to_samples(whole_s, sample_rate)
    spectrum = np.random.default_rng(seed).standard_normal(2 * (length // 2 + 1)).view(complex)
    return np.fft.irfft(spectrum, length, norm="forward")[: to_samples(duration_s, sample_rate)]


def gains_of(curve_db: dict[float, float], frequencies_hz: Signal) -> Signal:
    """A curve's gain at each frequency. Its points are joined over log frequency, and it is level outside."""
    points_hz, levels_db = zip(*sorted(curve_db.items()), strict=True)
    return 10 ** (np.interp(np.log(np.maximum(frequencies_hz, 1e-3)), np.log(points_hz), levels_db) / 20)


def loudest(samples: Signal, length: int) -> int:
    """Where the `length` samples with the most energy start."""
    energy = np.concatenate([[0], np.cumsum(np.square(samples, dtype=np.float64))])
    return int(np.argmax(energy[length:] - energy[:-length]))


def at_level_of(original: Signal, changed: Signal) -> Signal:
    """`changed`, scaled to the RMS level of `original`."""
    return changed * (rms(original) / max(rms(changed), 1e-20))
