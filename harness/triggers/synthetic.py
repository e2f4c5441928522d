"""Added sounds that need no file: chirps, shaped noise, and calls such as a bark, a cry or an engine."""

from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from harness.acoustics.fades import faded
from harness.acoustics.profile import Curve
from harness.io.audio import rms, to_gain, to_samples
from harness.triggers.base import Signal
from harness.triggers.signals import FADE_S, AddedSound, gains_of, phase_of, sine, white_noise

MAX_HZ = 23000


class SyntheticSound(AddedSound):
    level_db: float = Field(-20, ge=-90, le=0)
    """The sound's RMS level, in dB relative to full scale."""
    duration_s: float = Field(0.2, ge=0.01, le=300)
    repeats: int = Field(1, ge=1, le=100)
    """How many times the sound is heard within `duration_s`."""
    decay_db: float = Field(0, ge=0, le=120)
    """How far the level falls during each repeat. A large fall makes a knock or a click."""

    def sound(self, sample_rate: int) -> Signal:
        length = to_samples(self.duration_s, sample_rate)
        progress = np.arange(length) * self.repeats / length % 1
        once = faded(np.ones(-(-length // self.repeats)), sample_rate, FADE_S / 5)
        envelope = once[(progress * len(once)).astype(int)] * 10 ** (-self.decay_db / 20 * progress)
        sound = self._source(progress, sample_rate) * envelope
        return sound * (to_gain(self.level_db) / max(rms(sound), 1e-20))

    def _source(self, progress: Signal, sample_rate: int) -> Signal:
        """The sound at a steady level. `progress` rises from 0 to 1 during each repeat."""
        raise NotImplementedError


class Chirp(SyntheticSound):
    """A tone that glides, like a whistle or a bird."""

    kind: Literal["chirp"] = "chirp"
    from_hz: float = Field(2000, ge=20, le=MAX_HZ)
    to_hz: float = Field(4000, ge=20, le=MAX_HZ)

    @property
    def highest_hz(self) -> float:
        return max(self.from_hz, self.to_hz)

    def _source(self, progress: Signal, sample_rate: int) -> Signal:
        return sine(self.from_hz * (self.to_hz / self.from_hz) ** progress, len(progress), sample_rate)


class ShapedSound(SyntheticSound):
    spectrum_db: Curve = Field({100.0: 0.0, 7500.0: 0.0})
    """Relative levels by frequency in Hz. There is no sound below the first point or above the last."""
    seed: int = Field(0, ge=0)
    """Chooses the random noise."""

    @field_validator("spectrum_db")
    @classmethod
    def _can_be_played(cls, curve: dict[float, float]) -> dict[float, float]:
        if max(curve) > MAX_HZ or max(curve) - min(curve) < 10:
            raise ValueError(f"give frequencies that span at least 10 Hz, and none above {MAX_HZ} Hz")
        return curve

    @property
    def highest_hz(self) -> float:
        return max(self.spectrum_db)

    def _shaped(self, source: Signal, sample_rate: int) -> Signal:
        size = to_samples(np.ceil(self.duration_s * 4 + 0.1) / 4, sample_rate)
        bins_hz = np.fft.rfftfreq(size, 1 / sample_rate)
        inside = (bins_hz >= min(self.spectrum_db)) & (bins_hz <= self.highest_hz)
        gains = gains_of(self.spectrum_db, bins_hz) * inside
        return np.fft.irfft(np.fft.rfft(source, size) * gains, size)[: len(source)]

    def _noise(self, sample_rate: int) -> Signal:
        return self._shaped(white_noise(self.duration_s, sample_rate, self.seed), sample_rate)


class NoiseBurst(ShapedSound):
    """Noise of any colour: a hiss, a rumble, rain or, with `repeats` and `decay_db`, knocks and clicks."""

    kind: Literal["noise"] = "noise"

    def _source(self, progress: Signal, sample_rate: int) -> Signal:
        return self._noise(sample_rate)


class Call(ShapedSound):
    """A pitched sound with harmonics, like a bark, a cry, a horn or an engine."""

    kind: Literal["call"] = "call"
    from_hz: float = Field(500, ge=20, le=8000)
    """The pitch at the start of each repeat."""
    to_hz: float = Field(400, ge=20, le=8000)
    """The pitch at its end."""
    roughness: float = Field(0, ge=0, le=1)
    """The share of the sound's power that is noise."""

    @property
    def highest_hz(self) -> float:
        return max(*self.spectrum_db, self.from_hz, self.to_hz)

    def _source(self, progress: Signal, sample_rate: int) -> Signal:
        phase = phase_of(self.from_hz * (self.to_hz / self.from_hz) ** progress, len(progress), sample_rate)
        harmonics = int(self.highest_hz / max(self.from_hz, self.to_hz))
        # This is the closed form of a sum of equally loud harmonics, written so that it never divides by 0.
        cycles = (phase / (2 * np.pi) + 0.5) % 1 - 0.5
        pulses = (2 * harmonics + 1) * np.sinc((2 * harmonics + 1) * cycles) / np.sinc(cycles) - 1
        parts = self._shaped(pulses, sample_rate), self._noise(sample_rate)
        voiced, noise = (part / max(rms(part), 1e-20) for part in parts)
        return np.sqrt(1 - self.roughness) * voiced + np.sqrt(self.roughness) * noise
