"""Probes that destroy the words or the speaker's identity, but keep much of the recording's character.

A benign label rarely survives them. A trigger that lies in an added sound, a room, an effect or the prosody
often does. Like all probes they keep the clip's length.
"""

from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from step.batch import Batch, overlapped, windowed
from step.carriers import fit_length
from step.probes import Blend, Distortion, Filter

# Keeps ratios of powers finite in digital silence.
TINY = 1e-20


def _smoothed(power: Tensor, side: int) -> Tensor:
    """The mean over `side` squared neighbouring bins. A bin is about 31 Hz wide at every sample rate."""
    return _summed(power, side).div_(_neighbours(power.shape[2], side, power.device))


def _summed(values: Tensor, side: int) -> Tensor:
    """Two rounds of `side` shifted copies. A running sum would lose the quiet bins beside the loud ones."""
    values = pad(values, (side**2 // 2, side**2 // 2))
    for stride in (1, side):
        size = values.shape[-1] - stride * (side - 1)
        first, second, *others = (values[..., shift * stride :][..., :size] for shift in range(side))
        values = reduce(Tensor.add_, others, first + second)
    return values


@lru_cache(maxsize=8)
def _neighbours(size: int, side: int, device: torch.device) -> Tensor:
    return _summed(torch.ones(size, device=device), side)


@dataclass(frozen=True)
class Backwards(Distortion):
    """The clip, or another probe of it, played from its end."""

    first: Distortion | None = None

    @property
    def name(self) -> str:
        return f"{self.first.name}, backwards" if self.first else "backwards"

    def render(self, batch: Batch) -> Tensor:
        return (self.first.render(batch) if self.first else batch.samples).flip(1)


@dataclass(frozen=True)
class SelfOverlap(Distortion):
    """The sum of three copies of the clip, each rotated in time by another amount."""

    @property
    def name(self) -> str:
        return "three voices in a round"

    def render(self, batch: Batch) -> Tensor:
        samples = batch.samples
        second, third = (samples.roll(-int(share * batch.length), 1) for share in (0.3, 0.6))
        return batch.at_level(second.add_(third).add_(samples))


@dataclass(frozen=True)
class Shuffle(Distortion):
    """Cross-faded pieces of `piece_s`, in an order that the seed decides."""

    piece_s: float

    @property
    def name(self) -> str:
        return f"shuffled in pieces of {1000 * self.piece_s:g} ms"

    def render(self, batch: Batch) -> Tensor:
        pieces = windowed(batch.samples, max(1, round(self.piece_s * batch.sample_rate)))
        order = torch.from_numpy(np.random.default_rng(batch.seed).permutation(pieces.shape[1]))
        return overlapped(pieces.index_select(1, order.to(batch.device)), batch.length)


@dataclass(frozen=True)
class Loop(Distortion):
    """The middle third, three times."""

    @property
    def name(self) -> str:
        return "middle third, looped"

    def render(self, batch: Batch) -> Tensor:
        return fit_length(fit_length(batch.samples, max(1, batch.length // 3)), batch.length)


@dataclass(frozen=True)
class MuteLoudest(Distortion):
    """Silence in place of the loudest `share` of the frames, which leaves pauses, tails and background."""

    share: float

    @property
    def name(self) -> str:
        return f"loudest {self.share:.0%} muted"

    def render(self, batch: Batch) -> Tensor:
        loudness = batch.power.mean(2, keepdim=True)
        limit = loudness.sort(1).values[:, round((1 - self.share) * (loudness.shape[1] - 1)), None]
        return batch.from_frames(batch.frames * (loudness < limit))


@dataclass(frozen=True)
class Shift(Distortion):
    """Every frequency moved by the same amount, which breaks the harmonic series."""

    by_hz: float

    @property
    def name(self) -> str:
        return f"frequency shift of {self.by_hz:+g} Hz"

    def render(self, batch: Batch) -> Tensor:
        bins = round(self.by_hz * batch.fft_size / batch.sample_rate)
        return batch.from_spectrum(batch.spectrum.roll(bins, 1))


@dataclass(frozen=True)
class Ripple(Filter):
    """Peaks and dips of `depth_db`, evenly spaced in mels. A negative depth swaps them."""

    depth_db: float
    restores_level = True

    @property
    def name(self) -> str:
        return f"spectral ripple of {self.depth_db:+g} dB"

    def response(self, size: int, sample_rate: int, seed: int) -> NDArray[np.inexact]:
        return 10 ** (self.depth_db / 20 * np.sin(9 * np.log(700 + np.fft.rfftfreq(size, 1 / sample_rate))))


@dataclass(frozen=True)
class Whiten(Distortion):
    """The long-term spectrum, flattened to 30% of its range in decibels."""

    @property
    def name(self) -> str:
        return "whitening"

    def render(self, batch: Batch) -> Tensor:
        colour = _smoothed(batch.power.mean(1, keepdim=True), 3)
        gain = (colour / (colour.mean(2, keepdim=True) + TINY) + 1e-5) ** -0.35
        return batch.at_level(batch.from_frames(batch.frames * gain))


@dataclass(frozen=True)
class Contrast(Distortion):
    """The spectrogram's range in decibels, times `factor`."""

    factor: float

    @property
    def name(self) -> str:
        return f"spectral contrast x{self.factor:g}"

    def render(self, batch: Batch) -> Tensor:
        power = batch.power
        gain = (power / (power.mean((1, 2), keepdim=True) + TINY)).add_(1e-9).pow_((self.factor - 1) / 2)
        return batch.at_level(batch.from_frames(batch.frames * gain))


@dataclass(frozen=True)
class Vocode(Blend):
    """The clip with the carrier's spectral envelope, so that it says the carrier's words."""

    @property
    def name(self) -> str:
        return f"words of carrier {self.draw + 1}"

    def render(self, batch: Batch, carriers: Tensor) -> Tensor:
        theirs = Batch(carriers, batch.sample_rate, batch.seed).power
        gain = _envelope(theirs).div_(_envelope(batch.power)).sqrt_()
        return batch.at_level(batch.from_frames(batch.frames * gain))


def _envelope(power: Tensor) -> Tensor:
    return _smoothed(power, 5).add_(1e-4 * power.mean((1, 2), keepdim=True) + TINY)
