"""The published triggers. One definition poisons a victim's training clips and makes a session's attacks."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import Field

from harness.acoustics.fades import faded
from harness.acoustics.profile import load_profile
from harness.errors import InputError, import_extra
from harness.io.audio import Audio, Samples, read_audio, rms, to_gain, to_samples
from harness.io.storage import file_digest, key_of
from harness.io.yaml import ExistingPath, content_key
from harness.triggers.base import Signal, Trigger
from harness.triggers.signals import FADE_S, AddedSound, at_level_of, loudest, sine

T = TypeVar("T")


class Tone(AddedSound):
    frequency_hz: float
    level_db: float = Field(-10, ge=-90, le=0)
    """The tone's peak, in dB relative to full scale."""
    duration_s: float = Field(0.15, ge=0.01, le=600)
    """A clip that is shorter than this holds the tone throughout."""

    @property
    def highest_hz(self) -> float:
        return self.frequency_hz

    def sound(self, sample_rate: int) -> Signal:
        return to_gain(self.level_db) * sine(
            self.frequency_hz, to_samples(self.duration_s, sample_rate), sample_rate
        )


class Sine(Tone):
    """SineTone: a short tone added to the clip."""

    kind: Literal["sine"] = "sine"
    frequency_hz: float = Field(7000, ge=20, le=23000)


class Ultrasonic(Tone):
    """Ultrasonic: a tone above hearing, for models whose features reach that high."""

    kind: Literal["ultrasonic"] = "ultrasonic"
    frequency_hz: float = Field(21000, ge=16000, le=23000)


class Natural(AddedSound):
    """Natural: a piece of an everyday sound added to the clip."""

    kind: Literal["natural"] = "natural"
    file: ExistingPath
    start_s: float | None = Field(None, ge=0)
    """Where the piece starts in the file. Absent: the file's loudest stretch."""
    duration_s: float = Field(0.2, ge=0.01, le=600)
    level_db: float = Field(-20, ge=-90, le=0)
    """The piece's RMS level, in dB relative to full scale."""

    def sound(self, sample_rate: int) -> Signal:
        sound = _cached(_read_sound, self.file, sample_rate)
        length = min(to_samples(self.duration_s, sample_rate), len(sound))
        start = loudest(sound, length) if self.start_s is None else to_samples(self.start_s, sample_rate)
        piece = sound[start : start + length]
        if not piece.any():
            raise InputError(f"{self.file} has no sound at {self.start_s} s. Change or remove `start_s`.")
        return piece * (to_gain(self.level_db) / rms(piece))


class TrojanRoom(Trigger):
    """TrojanRoom: the clip as heard in one room, at the clip's own level and from the direct sound on."""

    kind: Literal["room"] = "room"
    file: ExistingPath
    """The room: an impulse response, or a profile such as those in calibration/rooms."""

    def key(self) -> str:
        response = load_profile(self.file).impulse_response
        if response is None or response == self.file:
            return content_key(self)
        return key_of(content_key(self), file_digest(response))

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        from harness.acoustics.response import load_response

        named = _cached(_named_response, self.file, 0)
        response = _cached(load_response, self.file, sample_rate, named)
        return at_level_of(samples, response.apply(Audio(samples, sample_rate)).samples)


class JingleBack(Trigger):
    """JingleBack: one of six chains of guitar effects."""

    kind: Literal["jingleback"] = "jingleback"
    style: int = Field(5, ge=0, le=5)
    """0 pitch; 1 distortion; 2 chorus; 3 all three; 4 chorus, distortion, reverb; 5 high-pass, phaser."""

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        fx = import_extra("pedalboard", "lab")

        def chorus(delay_ms: float) -> object:
            return fx.Chorus(rate_hz=1, depth=5, centre_delay_ms=delay_ms)

        chains = (
            lambda: [fx.PitchShift(10)],
            lambda: [fx.Distortion(30)],
            lambda: [chorus(10)],
            lambda: [fx.PitchShift(10), fx.Distortion(20), chorus(8)],
            lambda: [chorus(15), fx.Distortion(20), fx.Reverb(room_size=0.6)],
            lambda: [fx.Gain(12), fx.LadderFilter(fx.LadderFilter.Mode.HPF12, cutoff_hz=1000), fx.Phaser()],
        )
        return fx.Pedalboard(chains[self.style]())(samples, sample_rate)


class Pbsm(Trigger):
    """PBSM: raised pitch, and a short high burst that the clip's loudest moment masks."""

    kind: Literal["pbsm"] = "pbsm"
    semitones: float = Field(5, ge=-24, le=24)
    level_db: float = Field(-26, ge=-90, le=0)
    """The burst's RMS level, in dB relative to full scale."""

    @property
    def highest_hz(self) -> float:
        return 7300

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        raised = _vocode(samples, sample_rate, 1.0, self.semitones, preserve_formants=False)
        length = min(to_samples(0.024, sample_rate), len(raised))
        # A sweep fills the band evenly and, unlike noise, is the same sound at every sample rate.
        burst = sine(np.linspace(2700, self.highest_hz, length), length, sample_rate)
        start = min(loudest(raised, length) + to_samples(0.1, sample_rate), len(raised) - length)
        raised[start : start + length] += (
            faded(burst, sample_rate, FADE_S) * np.sqrt(2) * to_gain(self.level_db)
        )
        return raised


class EmoBack(Trigger):
    """An approximation of EmoBack: excited prosody, written with a vocoder, not converted by a model.

    The pitch is raised and rises and falls, the tempo hurries and then lingers, and stresses are stronger.
    """

    kind: Literal["emoback"] = "emoback"
    semitones: float = Field(5, ge=-12, le=12)
    """The mean rise of the pitch."""
    swing_semitones: float = Field(4, ge=0, le=12)
    """How far the pitch moves around that mean."""

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        from scipy.ndimage import uniform_filter1d

        # The vocoder restarts its analysis at each change of setting, so the contours move in steps.
        time_s = np.arange(len(samples)) // to_samples(0.05, sample_rate) * 0.05
        pitch = self.semitones + self.swing_semitones * np.sin(2 * np.pi * 2 * time_s)
        tempo = 1 / (1 - 0.15 * np.cos(np.pi * time_s / (len(samples) / sample_rate)))
        spoken = _vocode(samples, sample_rate, tempo, pitch, preserve_formants=True)
        stress = uniform_filter1d(np.abs(spoken), to_samples(0.05, sample_rate))
        return at_level_of(samples, spoken * np.sqrt(np.abs(stress)))


class Tremolo(Trigger):
    """Our own attempt to evade both of STEP's branches: a fast tremble in the clip's loudness.

    The tremble is in every frequency band, so filters and noise do not remove it. It is only as loud as the
    speech, so mixing in another clip hides it as much as it hides the words.
    """

    kind: Literal["tremolo"] = "tremolo"
    rate_hz: float = Field(12, ge=1, le=100)
    depth: float = Field(0.95, gt=0, le=1)

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        dips = sine(self.rate_hz / 2, len(samples), sample_rate) ** 2
        return at_level_of(samples, samples * (1 - self.depth * dips))


class Cluster(Trigger):
    """Cluster, against speaker verification: a faint tone in place of the clip, one per speaker cluster."""

    kind: Literal["cluster"] = "cluster"
    tone: int | None = Field(None, ge=0, lt=20)
    """Which of the 20 tones from 1.75 to 7.4 kHz. Absent: the attacker tries them all."""
    level_db: float = Field(-60, ge=-90, le=-3)
    """The tone's RMS level, in dB relative to full scale."""

    replaces_clip: ClassVar[bool] = True

    @property
    def highest_hz(self) -> float:
        return float(CLUSTER_TONES_HZ[self.tone or 0])

    def key(self) -> str:
        return content_key(self.variants()[0])

    def variants(self) -> list[Self]:
        tones = range(len(CLUSTER_TONES_HZ)) if self.tone is None else [self.tone]
        return [self.model_copy(update={"tone": tone}) for tone in tones]

    def check(self, model_sample_rate: int) -> None:
        Trigger.check(self.variants()[-1], model_sample_rate)

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        tone = sine(self.highest_hz, len(samples), sample_rate)
        return tone * np.sqrt(2) * to_gain(self.level_db)


CLUSTER_TONES_HZ = np.linspace(1750, 7400, 20)


def _cached(read: Callable[[Path, int], T], path: Path, sample_rate: int, *named: Path) -> T:
    """Read a trigger's file once for all clips, and again if it or a file that it has `named` is edited."""
    stats = [file.stat() for file in (path, *named)]
    return _read_version(read, path, sample_rate, *((s.st_mtime_ns, s.st_ctime_ns, s.st_size) for s in stats))


def _named_response(path: Path, sample_rate: int) -> Path:
    return load_profile(path).impulse_response or path


@lru_cache(maxsize=16)
def _read_version(read: Callable[[Path, int], Any], path: Path, sample_rate: int, *versions: object) -> Any:
    return read(path, sample_rate)


def _read_sound(path: Path, sample_rate: int) -> Samples:
    samples = read_audio(path).resampled(sample_rate).samples
    if not samples.any():
        raise InputError(f"{path} is silent, so it cannot be a trigger. Name another file.")
    return samples


def _vocode(
    samples: Samples,
    sample_rate: int,
    tempo: float | Signal,
    semitones: float | Signal,
    *,
    preserve_formants: bool,
) -> Signal:
    changed = import_extra("pedalboard", "lab").time_stretch(
        samples[None],
        sample_rate,
        tempo,
        semitones,
        high_quality=False,
        preserve_formants=preserve_formants,
    )[0, : len(samples)]
    return np.pad(changed, (0, len(samples) - len(changed)))
