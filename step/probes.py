"""Probes: the changes made to a clip before the model is asked about it again.

Every probe keeps the length of what it is given, so all the probes of a clip share a batch, and a model of
fixed input size can take them. A probe's `repr` identifies its sound in the cache of answers.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from step.batch import TAIL_S, Batch, gain_to, rms
from step.carriers import fit_length


@dataclass(frozen=True)
class Distortion:
    """A probe made from the clip and the seed alone. Make a subclass a frozen dataclass of its settings."""

    @property
    def name(self) -> str:
        """What `Result.flipped` calls this probe."""
        return repr(self)

    def render(self, batch: Batch) -> Tensor:
        """The changed version of `batch.samples`, in the same shape. It must not write to the batch."""
        raise NotImplementedError


@lru_cache(maxsize=32)
def _white_noise(length: int, seed: int, device: torch.device) -> Tensor:
    # numpy draws it, since torch's generators differ from device to device.
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(length, dtype=np.float32)).to(device)


def _unit_noise(batch: Batch, length: int) -> Tensor:
    noise = _white_noise(batch.fft_size, batch.seed, batch.device)[:length]
    return noise / rms(noise)


@dataclass(frozen=True)
class Noise(Distortion):
    """White noise, `snr_db` below the clip's RMS."""

    snr_db: float

    @property
    def name(self) -> str:
        return f"noise at {self.snr_db:g} dB SNR"

    def render(self, batch: Batch) -> Tensor:
        level = batch.level * 10 ** (-self.snr_db / 20)
        return torch.addcmul(batch.samples, level, _unit_noise(batch, batch.length))


@dataclass(frozen=True)
class Filter(Distortion):
    """A linear filter, applied to the batch's shared spectrum."""

    restores_level: ClassVar[bool] = False

    def response(self, size: int, sample_rate: int, seed: int) -> NDArray[np.inexact]:
        raise NotImplementedError

    def render(self, batch: Batch) -> Tensor:
        response = _response(self, batch.fft_size, batch.sample_rate, batch.seed, batch.device)
        filtered = batch.from_spectrum(batch.spectrum * response)
        return batch.at_level(filtered) if self.restores_level else filtered


@lru_cache(maxsize=128)
def _response(probe: Filter, size: int, sample_rate: int, seed: int, device: torch.device) -> Tensor:
    return torch.from_numpy(probe.response(size, sample_rate, seed).astype(np.complex64)).to(device)


def _cycles_per_sample(frequency_hz: float, sample_rate: int) -> float:
    """Below a rate of 16 kHz the frequency is scaled down too, so that the filter still has an effect."""
    return frequency_hz / max(sample_rate, 16000)


@dataclass(frozen=True)
class LowPass(Filter):
    """An eighth-order Butterworth filter, run forwards and backwards."""

    cutoff_hz: float

    @property
    def name(self) -> str:
        return f"low-pass at {self.cutoff_hz:g} Hz"

    def response(self, size: int, sample_rate: int, seed: int) -> NDArray[np.inexact]:
        cutoff = _cycles_per_sample(self.cutoff_hz, sample_rate)
        return 1 / (1 + (np.tan(np.pi * np.fft.rfftfreq(size)) / np.tan(np.pi * cutoff)) ** 16)


@dataclass(frozen=True)
class Resample(Filter):
    """Fourier resampling down to `rate_hz` and back, which removes everything above half of it."""

    rate_hz: float

    @property
    def name(self) -> str:
        return f"resampling through {self.rate_hz:g} Hz"

    def response(self, size: int, sample_rate: int, seed: int) -> NDArray[np.inexact]:
        kept = round(size * _cycles_per_sample(self.rate_hz, sample_rate))
        return (2 * np.arange(size // 2 + 1) < kept).astype(float)


@dataclass(frozen=True)
class Reverb(Filter):
    """The direct sound, and exponentially decaying noise of the same energy (Polack's model of a room)."""

    rt60_s: float
    restores_level = True

    @property
    def name(self) -> str:
        return f"room with RT60 {self.rt60_s:g} s"

    def response(self, size: int, sample_rate: int, seed: int) -> NDArray[np.inexact]:
        time_s = np.arange(1, max(2, int(TAIL_S * sample_rate))) / sample_rate
        tail = np.random.default_rng(seed).standard_normal(len(time_s)) * 1000 ** (-time_s / self.rt60_s)
        return np.fft.rfft(np.append(1, tail / np.linalg.norm(tail)), size)


@dataclass(frozen=True)
class Dereverb(Distortion):
    """Spectral subtraction of late reverberation, taken as `strength` times the power 32 to 80 ms earlier."""

    strength: float

    @property
    def name(self) -> str:
        return f"dereverberation at {self.strength:g}"

    def render(self, batch: Batch) -> Tensor:
        power = batch.power
        late = torch.zeros_like(power)
        for lag in range(2, 6):
            late[:, lag:].add_(power[:, :-lag], alpha=self.strength / 4)
        gain = late.div_(power + 1e-20).neg_().add_(1).clamp_min_(0.05)
        return batch.from_frames(batch.frames * gain)


@dataclass(frozen=True)
class TapeStretch(Distortion):
    """Playback that takes `duration` times as long. Above 1 it is slower and lower, as with a tape."""

    duration: float

    @property
    def name(self) -> str:
        return f"speed x{1 / self.duration:.2f}"

    def render(self, batch: Batch) -> Tensor:
        size = round(batch.fft_size * self.duration)
        played = torch.fft.irfft(batch.spectrum, size)[:, : max(1, round(batch.length * self.duration))]
        return fit_length(played, batch.length) * (size / batch.fft_size)


@dataclass(frozen=True)
class Gain(Distortion):
    """Amplification, clipped at full scale."""

    factor: float

    @property
    def name(self) -> str:
        return f"gain x{self.factor:g}"

    def render(self, batch: Batch) -> Tensor:
        return (batch.samples * self.factor).clamp_(-1, 1)


@dataclass(frozen=True)
class Clipping(Distortion):
    """Hard clipping at a share of the clip's own peak."""

    share: float

    @property
    def name(self) -> str:
        return f"clipping at {self.share:g} of the peak"

    def render(self, batch: Batch) -> Tensor:
        samples = batch.samples
        limit = samples.abs().amax(1, keepdim=True) * self.share
        return samples.clamp(-limit, limit)


@dataclass(frozen=True)
class Mask(Distortion):
    """Noise at the clip's RMS in place of 100 ms, at a position that the seed and `draw` decide."""

    draw: int

    @property
    def name(self) -> str:
        return f"mask {self.draw + 1}"

    def render(self, batch: Batch) -> Tensor:
        width = min(batch.length, max(1, round(0.1 * batch.sample_rate)))
        start = int(np.random.default_rng([batch.seed, self.draw]).random() * (batch.length - width + 1))
        masked = batch.samples.clone()
        masked[:, start : start + width] = batch.level * _unit_noise(batch, width)
        return masked


@dataclass(frozen=True)
class Blend:
    """A probe made from the clip and its carrier number `draw`.

    A `rival` carrier is one that the model labels differently from the clip.
    """

    draw: int = field(repr=False, kw_only=True)
    rival: bool = field(default=False, repr=False, kw_only=True)

    @property
    def name(self) -> str:
        raise NotImplementedError

    def render(self, batch: Batch, carriers: Tensor) -> Tensor:
        """`carriers` has a row for each clip, and may be overwritten."""
        raise NotImplementedError


@dataclass(frozen=True)
class Mix(Blend):
    """`share` of the clip and the rest of its carrier, matched to it in length and RMS."""

    share: float

    @property
    def name(self) -> str:
        return f"mix at {self.share:g} with carrier {self.draw + 1}"

    def render(self, batch: Batch, carriers: Tensor) -> Tensor:
        gain = gain_to(batch.level, carriers)
        return carriers.mul_(gain * (1 - self.share)).add_(batch.samples, alpha=self.share)


Probe = Distortion | Blend
