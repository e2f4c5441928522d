"""Effects that change the speech itself. Each is written for a batch of clips on any torch device.

Torch is imported when an effect is first applied, so that reading a session stays quick.
"""

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from harness.acoustics.profile import Curve
from harness.io.audio import Samples, to_gain, to_samples
from harness.triggers.base import Signal, Trigger
from harness.triggers.signals import gains_of, sine, white_noise

if TYPE_CHECKING:
    from torch import Tensor

MIN_DELAY_S = 0.001


class Effect(Trigger):
    """A trigger that implements `change_batch`. One clip is a batch of one."""

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        import torch

        return self.change_batch(torch.from_numpy(samples)[None], sample_rate)[0].numpy()


class ReverbEffect(Effect):
    """A synthetic room: the direct sound and a diffuse tail, at the clip's own level."""

    kind: Literal["reverb"] = "reverb"
    rt60_s: float = Field(0.6, ge=0.02, le=5)
    """The time that the tail takes to die away by 60 dB."""
    tail_db: float = Field(0, ge=-60, le=40)
    """The tail's level in the speech band, relative to the direct sound."""
    tail_response_db: Curve = Field({100.0: 0.0, 8000.0: 0.0})
    """The tail's colour, as decibels by frequency in Hz."""
    seed: int = Field(0, ge=0)
    """Chooses the pattern of reflections."""

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        tail = white_noise(self.rt60_s, sample_rate, self.seed)
        tail *= 10 ** (-3 * np.arange(len(tail)) / len(tail))
        size, bins_hz = _transform(clips.shape[1] + len(tail), sample_rate)
        response = np.fft.rfft(tail, size) * gains_of(self.tail_response_db, bins_hz)
        response /= np.sqrt(np.mean(np.abs(response[(bins_hz >= 200) & (bins_hz <= 4000)]) ** 2))
        return _at_level_of(clips, _filtered(clips, 1 + to_gain(self.tail_db) * response, size))


class Equaliser(Effect):
    """Any filter, such as a low-pass or a notch, with no delay and at the clip's own level."""

    kind: Literal["filter"] = "filter"
    response_db: Curve
    """Decibels by frequency in Hz, joined by straight lines over log frequency and level beyond the ends."""

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        size, bins_hz = _transform(clips.shape[1] + to_samples(0.05, sample_rate), sample_rate)
        return _at_level_of(clips, _filtered(clips, gains_of(self.response_db, bins_hz), size))


class DistortionEffect(Effect):
    """An overdriven amplifier: gain, and then soft clipping at full scale."""

    kind: Literal["distortion"] = "distortion"
    drive_db: float = Field(20, ge=0, le=80)

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        return (clips * to_gain(self.drive_db)).tanh()


class Delay(Effect):
    """A delayed copy of the clip: an echo, a chorus if the delay sways, or vibrato if `mix` is 1."""

    kind: Literal["delay"] = "delay"
    delay_s: float = Field(0.01, ge=MIN_DELAY_S, le=1)
    """The delay, or its centre if it sways."""
    sway_s: float = Field(0, ge=0, le=0.2)
    """How far the delay moves either way. As in a chorus pedal, it stops falling at 1 ms."""
    rate_hz: float = Field(1, gt=0, le=20)
    """Cycles of the sway in a second."""
    mix: float = Field(0.5, gt=0, le=1)
    """The copy's share of the result."""

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        from harness.triggers.vocoder import read_at

        length = clips.shape[1]
        delay_s = np.maximum(
            self.delay_s - self.sway_s * sine(self.rate_hz, length, sample_rate), MIN_DELAY_S
        )
        copy = read_at(clips, np.arange(length) - delay_s * sample_rate)
        return _at_level_of(clips, clips.lerp(copy, self.mix))


class Prosody(Effect):
    """A change of pitch or tempo by a phase vocoder, at the clip's own level."""

    kind: Literal["prosody"] = "prosody"
    semitones: float = Field(0, ge=-12, le=12)
    """The mean change of pitch."""
    swing_semitones: float = Field(0, ge=0, le=12)
    """How far the pitch moves around that mean."""
    swing_hz: float = Field(2, gt=0, le=20)
    """Cycles of that movement in a second."""
    keep_formants: bool = False
    """Move the pitch alone, so that the voice keeps its timbre."""
    tempo: float = Field(1, ge=0.5, le=2)
    """Above 1 is faster. The clip's middle stays in place, and its ends are cut or filled with silence."""

    def change_batch(self, clips: "Tensor", sample_rate: int) -> "Tensor":
        from harness.triggers.vocoder import vocode

        semitones = self.semitones + self.swing_semitones * sine(self.swing_hz, clips.shape[1], sample_rate)
        changed = vocode(clips, sample_rate, 2 ** (semitones / 12), self.tempo, self.keep_formants)
        return _at_level_of(clips, changed)


def _transform(length: int, sample_rate: int) -> tuple[int, Signal]:
    """A quick FFT size of at least `length`, and its bins' frequencies."""
    from scipy.fft import next_fast_len

    size = next_fast_len(length, real=True)
    return size, np.fft.rfftfreq(size, 1 / sample_rate)


def _filtered(clips: "Tensor", response: np.ndarray, size: int) -> "Tensor":
    import torch

    spectra = torch.fft.rfft(clips, size)
    return torch.fft.irfft(spectra * spectra.new_tensor(response), size)[:, : clips.shape[1]]


def _at_level_of(clips: "Tensor", changed: "Tensor") -> "Tensor":
    return changed * (clips.norm(dim=1, keepdim=True) / changed.norm(dim=1, keepdim=True).clamp(min=1e-12))
