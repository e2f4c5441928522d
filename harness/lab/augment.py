"""Varies training clips as the air would: speed, room, device, noise and overload, a batch at a time.

Every room and noise is synthesised here, so no victim is trained on the measured ones that it is tested in.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from harness.errors import import_extra
from harness.io.audio import to_samples
from harness.lab.recipe import Augment

CHANNELS = 384
NOISES = 64
CROP_FRAMES = 32
# The FFT's size is this many equal units. An inverse FFT of one unit more or less changes the speed by 2.5%.
UNITS = 40
TAIL_S = 0.5


class Augmenter:
    """Holds banks of channels and noises for clips of one length."""

    def __init__(self, spec: Augment, length: int, sample_rate: int, seed: int, device: torch.device) -> None:
        self.spec, self.length, self.sample_rate, self.device = spec, length, sample_rate, device
        self.rng = np.random.default_rng(seed)
        self.unit = next_fast_len((length + to_samples(TAIL_S, sample_rate)) // UNITS, real=True)
        self.size = UNITS * self.unit
        self.bins_hz = np.fft.rfftfreq(self.size, 1 / sample_rate).clip(min=1).astype(np.float32)
        channels = [self._channel(index) for index in range(CHANNELS)]
        self.channels = torch.tensor(
            np.stack([np.ones_like(self.bins_hz), *channels]), dtype=torch.cfloat
        ).to(device)
        self.noises = self._tensor(np.stack([self._noise() for _ in range(NOISES)]))

    def waveforms(self, clips: Tensor) -> Tensor:
        """Pass `[batch, samples]` through random channels, at random levels and speeds, with noise."""
        rng, count = self.rng, len(clips)
        channels = rng.integers(1, CHANNELS + 1, count) * (rng.random(count) < self.spec.share)
        spectra = torch.fft.rfft(clips, self.size).mul_(self.channels[channels])
        # An inverse transform of another size resamples, which changes the speed at no extra cost.
        change = round(self.spec.speed * UNITS * rng.uniform(-1, 1))
        heard = torch.fft.irfft(spectra, self.size + change * self.unit)[:, : self.length]
        heard = functional.pad(heard, (0, self.length - heard.shape[1]))
        level = _rms(clips) * self._tensor(10 ** rng.uniform(-0.4, 0.3, (count, 1)))
        heard *= level / _rms(heard)
        snr_db = np.where(rng.random(count) < self.spec.share, rng.uniform(self.spec.snr_db, 40, count), 100)
        heard.addcmul_(self._draw_noise(count), level * self._tensor(10 ** (-snr_db[:, None] / 20)))
        overloaded = count // 16 if self.spec.share else 0
        ceiling = level[:overloaded] * rng.uniform(2, 6)
        heard[:overloaded] = heard[:overloaded].clamp(-ceiling, ceiling)
        return heard

    def features(self, features: Tensor) -> Tensor:
        """Vary `[batch, frames, bands]` as the recipe's `masking` says."""
        rng, (count, frames, bands) = self.rng, features.shape
        if self.spec.masking == "none":
            return features
        if self.spec.masking == "specaugment":
            masks = import_extra("torchaudio.transforms", "lab").SpecAugment(2, frames // 8, 2, bands // 6)
            return masks(features.mT).mT
        # Frames that are shifted out come back at the other end, so a trigger at an end is never lost.
        times = np.arange(frames) * rng.uniform(0.88, 1.14, (count, 1)) + rng.uniform(-6, 4, (count, 1))
        moved = features[np.arange(count)[:, None], times.round().astype(int) % frames]
        blank = (
            self._stripe(count, frames, 7)[:, :, None] | self._stripe(count, bands, bands * 9 // 64)[:, None]
        )
        return torch.where(blank, moved.mean(dim=(1, 2), keepdim=True), moved)

    def crops(self, features: Tensor, rows: NDArray[np.integer]) -> Tensor:
        """A short stretch, from a random start, of each of the clips that `rows` picks out."""
        frames = min(CROP_FRAMES, features.shape[1])
        starts = self.rng.integers(features.shape[1] - frames + 1, size=(len(rows), 1))
        return features[rows[:, None], starts + np.arange(frames)]

    def _channel(self, index: int) -> NDArray[np.inexact]:
        return self._device() * (self._room() if index % 4 else 1)

    def _draw_noise(self, count: int) -> Tensor:
        start = self.rng.integers(self.size - self.length)
        return self.noises[:, start : start + self.length][self.rng.integers(NOISES, size=count)]

    def _stripe(self, count: int, size: int, widest: int) -> Tensor:
        distance = np.abs(np.arange(size) - self.rng.uniform(0, size, (count, 1)))
        return torch.from_numpy(distance < self.rng.uniform(-widest / 4, widest / 2, (count, 1))).to(
            self.device
        )

    def _tensor(self, values: NDArray[np.floating]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _curve(self, spread_db: float) -> NDArray[np.floating]:
        """A smooth random gain over frequency."""
        knots_hz = np.geomspace(60, 8000, 10)
        return 10 ** (np.interp(self.bins_hz, knots_hz, self.rng.normal(0, spread_db, len(knots_hz))) / 20)

    def _device(self) -> NDArray[np.floating]:
        """A random device's gain over frequency: uneven, weak in the bass and sometimes band-limited."""
        gain = self._curve(self.rng.uniform(1, 5))
        gain /= np.hypot(1, (np.exp(self.rng.uniform(np.log(30), np.log(600))) / self.bins_hz) ** 2)
        if self.rng.random() < 0.15:
            gain /= np.hypot(1, (self.bins_hz / self.rng.uniform(3400, 8000)) ** 12)
        return gain

    def _room(self) -> NDArray[np.complexfloating]:
        """A random room's spectrum: direct sound, a few reflections, and a tail whose treble dies sooner."""
        rng = self.rng
        time_s = np.arange(to_samples(TAIL_S, self.sample_rate)) / self.sample_rate
        decay = 10 ** (-3 * time_s / (0.05 + rng.uniform(0.1, 1) * self.spec.reverberation_s))
        tail = rng.normal(size=len(time_s)) * decay
        tail[rng.integers(1, to_samples(0.03, self.sample_rate), 8)] *= 8
        bass, treble = np.fft.rfft(np.stack([tail, tail * decay**0.6]) / np.linalg.norm(tail), self.size)
        bright = 1 / (1 + (2500 / self.bins_hz) ** 2)
        return 10 ** (rng.uniform(-8, 10) / 20) + (1 - bright) * bass + bright * treble

    def _noise(self) -> NDArray[np.floating]:
        """A random noise. Its colour ranges from white to rumbling, and its level may be steady or vary."""
        rng = self.rng
        colour = self._curve(5) * self.bins_hz.clip(min=50) ** -rng.uniform(0, 1)
        noise = np.fft.irfft(np.fft.rfft(rng.normal(size=self.size)) * colour, self.size)
        knots = np.linspace(0, self.size, round(self.size / self.sample_rate * rng.uniform(3, 30)))
        swell = rng.normal(0, max(0, rng.uniform(-1, 1.2)), len(knots))
        noise *= np.exp(np.interp(np.arange(self.size), knots, swell))
        return noise / noise.std()


class SpeechBrainAugmenter(Augmenter):
    """The augmentation of SpeechBrain's recipe for commands, with our synthesised rooms and noises.

    SpeechBrain trains on five versions of every clip: as it is, with noise, in a room, with notches and with
    gaps. Here a clip gets one of them at random, which gives the same loss on average.
    """

    def waveforms(self, clips: Tensor) -> Tensor:
        changes = self._with_noise, self._in_a_room, self._with_notches, self._with_gaps
        drawn, heard = self.rng.integers(len(changes) + 1, size=len(clips)), clips.clone()
        for index, change in enumerate(changes):
            if len(rows := np.flatnonzero(drawn == index)):
                heard[rows] = change(clips[rows])
        return heard

    def features(self, features: Tensor) -> Tensor:
        return features

    def _channel(self, index: int) -> NDArray[np.inexact]:
        return self._room()

    def _with_noise(self, clips: Tensor) -> Tensor:
        """At an SNR of 0 to 15 dB. The speech is turned down by as much as the noise adds."""
        share = self._tensor(1 / (1 + 10 ** (self.rng.uniform(0, 15, (len(clips), 1)) / 20)))
        noise = self._draw_noise(len(clips))
        return (1 - share) * clips + share * noise * _rms(clips) / _rms(noise)

    def _in_a_room(self, clips: Tensor) -> Tensor:
        heard = self._filtered(clips, self.channels[self.rng.integers(1, CHANNELS + 1, len(clips))])
        return heard * _rms(clips) / _rms(heard)

    def _with_notches(self, clips: Tensor) -> Tensor:
        """One to three bands are removed, each a tenth of the spectrum wide."""
        nyquist_hz = self.sample_rate / 2
        lows_hz = self.rng.uniform(0, nyquist_hz, self.rng.integers(1, 4))
        gain = np.ones_like(self.bins_hz)
        for low_hz in lows_hz:
            distance = np.abs((self.bins_hz - low_hz) / nyquist_hz - 0.05)
            gain *= np.interp(distance, [0.025, 0.075], [0, 1])
        return self._filtered(clips, self._tensor(gain))

    def _with_gaps(self, clips: Tensor) -> Tensor:
        """One to five stretches of 62 to 125 ms are silenced."""
        clips = clips.clone()
        for clip in clips:
            for length_s in self.rng.uniform(1 / 16, 1 / 8, self.rng.integers(1, 6)):
                length = to_samples(length_s, self.sample_rate)
                start = self.rng.integers(self.length - length + 1)
                clip[start : start + length] = 0
        return clips

    def _filtered(self, clips: Tensor, gains: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(clips, self.size) * gains, self.size)[:, : self.length]


AUGMENTERS = {"air": Augmenter, "speechbrain": SpeechBrainAugmenter}


def _rms(clips: Tensor) -> Tensor:
    return clips.norm(dim=1, keepdim=True) / clips.shape[1] ** 0.5 + 1e-9
