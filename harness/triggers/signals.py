"""The pieces of signal processing that several kinds of trigger share."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from harness.acoustics.fades import faded
from harness.io.audio import Samples, rms, to_samples
from harness.triggers.base import Signal, Trigger

if TYPE_CHECKING:
    from torch import Tensor

FADE_S = 0.005
"""Without fades, the clicks at a sound's ends would carry it into every band."""
PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}

Position = Literal["start", "middle", "end"] | Annotated[float, Field(ge=0, le=1)]


class AddedSound(Trigger):
    """A sound that is the same for every clip, and is added to it."""

    position: Position = "start"
    """`start`, `middle`, `end`, or a number from 0 (start) to 1 (end)."""

    def sound(self, sample_rate: int) -> Signal:
        """The sound at its level, before it is cut to the clip and faded."""
        raise NotImplementedError

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        return samples + self._placed(len(samples), sample_rate)

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        return clips + clips.new_tensor(self._placed(clips.shape[1], sample_rate))

    def _placed(self, length: int, sample_rate: int) -> Signal:
        sound = faded(self.sound(sample_rate)[:length], sample_rate, FADE_S)
        spare = length - len(sound)
        start = int(spare * (PLACES[self.position] if isinstance(self.position, str) else self.position))
        return np.pad(sound, (start, spare - start))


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
