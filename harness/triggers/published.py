"""The published triggers. One definition poisons a victim's training clips and makes a session's attacks."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from harness.acoustics.profile import load_profile
from harness.errors import InputError, import_extra
from harness.io.audio import Audio, Samples, read_audio, rms, to_gain, to_samples
from harness.io.storage import file_digest, key_of
from harness.io.yaml import ExistingPath, content_key, suggest
from harness.triggers.base import Signal, Trigger
from harness.triggers.python import PythonTrigger

T = TypeVar("T")
Position = Literal["start", "middle", "end"]

FADE_S = 0.005


class Tone(Trigger):
    frequency_hz: float
    level_db: float = Field(-10, ge=-90, le=0)
    """The tone's peak, in dB relative to full scale."""
    duration_s: float = Field(0.15, ge=0.01, le=600)
    """A clip that is shorter than this holds the tone throughout."""
    position: Position = "start"

    @property
    def highest_hz(self) -> float:
        return self.frequency_hz

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        audio = Audio(samples, sample_rate)
        tone = _sine(self.frequency_hz, to_samples(self.duration_s, audio.sample_rate), audio.sample_rate)
        return _add(audio, to_gain(self.level_db) * tone, self.position)


class Sine(Tone):
    """SineTone: a short tone added to the clip."""

    kind: Literal["sine"] = "sine"
    frequency_hz: float = Field(7000, ge=20, le=23000)


class Ultrasonic(Tone):
    """Ultrasonic: a tone above hearing, for models whose features reach that high."""

    kind: Literal["ultrasonic"] = "ultrasonic"
    frequency_hz: float = Field(21000, ge=16000, le=23000)


class Natural(Trigger):
    """Natural: a piece of an everyday sound added to the clip."""

    kind: Literal["natural"] = "natural"
    file: ExistingPath
    start_s: float | None = Field(None, ge=0)
    """Where the piece starts in the file. Absent: the file's loudest stretch."""
    duration_s: float = Field(0.2, ge=0.01, le=600)
    level_db: float = Field(-20, ge=-90, le=0)
    """The piece's RMS level, in dB relative to full scale."""
    position: Position = "start"

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        audio = Audio(samples, sample_rate)
        sound = _cached(_read_sound, self.file, audio.sample_rate)
        length = min(to_samples(self.duration_s, audio.sample_rate), len(sound))
        start = (
            _loudest(sound, length) if self.start_s is None else to_samples(self.start_s, audio.sample_rate)
        )
        piece = sound[start : start + length]
        if not piece.any():
            raise InputError(f"{self.file} has no sound at {self.start_s} s. Change or remove `start_s`.")
        return _add(audio, piece * (to_gain(self.level_db) / rms(piece)), self.position)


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
        audio = Audio(samples, sample_rate)
        from harness.acoustics.response import load_response

        named = _cached(_named_response, self.file, 0)
        response = _cached(load_response, self.file, sample_rate, named)
        return _at_level_of(audio, response.apply(audio).samples)


class JingleBack(Trigger):
    """JingleBack: one of six chains of guitar effects."""

    kind: Literal["jingleback"] = "jingleback"
    style: int = Field(5, ge=0, le=5)
    """0 pitch; 1 distortion; 2 chorus; 3 all three; 4 chorus, distortion, reverb; 5 high-pass, phaser."""

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        audio = Audio(samples, sample_rate)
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
        return fx.Pedalboard(chains[self.style]())(audio.samples, audio.sample_rate)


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
        audio = Audio(samples, sample_rate)
        rate = audio.sample_rate
        raised = _vocode(audio, 1.0, self.semitones, preserve_formants=False)
        length = min(to_samples(0.024, rate), len(raised))
        # A sweep fills the band evenly, and is the same sound at every sample rate.
        burst = _sine(np.linspace(2700, self.highest_hz, length), length, rate)
        start = min(_loudest(raised, length) + to_samples(0.1, rate), len(raised) - length)
        raised[start : start + length] += _faded(burst, rate) * np.sqrt(2) * to_gain(self.level_db)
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
        audio = Audio(samples, sample_rate)
        from scipy.ndimage import uniform_filter1d

        rate = audio.sample_rate
        # The vocoder restarts its analysis at each change of setting, so the contours move in steps.
        time_s = np.arange(len(audio.samples)) // to_samples(0.05, rate) * 0.05
        pitch = self.semitones + self.swing_semitones * np.sin(2 * np.pi * 2 * time_s)
        tempo = 1 / (1 - 0.15 * np.cos(np.pi * time_s / audio.duration_s))
        spoken = _vocode(audio, tempo, pitch, preserve_formants=True)
        stress = uniform_filter1d(np.abs(spoken), to_samples(0.05, rate))
        return _at_level_of(audio, spoken * np.sqrt(np.abs(stress)))


class Tremolo(Trigger):
    """Our own attempt to evade both of STEP's branches: a fast tremble in the clip's loudness.

    It lies in every band, so filters and noise leave it. It scales with the speech, so another clip
    drowns it as that drowns the words.
    """

    kind: Literal["tremolo"] = "tremolo"
    rate_hz: float = Field(12, ge=1, le=100)
    depth: float = Field(0.95, gt=0, le=1)

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        audio = Audio(samples, sample_rate)
        dips = _sine(self.rate_hz / 2, len(audio.samples), audio.sample_rate) ** 2
        return _at_level_of(audio, audio.samples * (1 - self.depth * dips))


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
        audio = Audio(samples, sample_rate)
        tone = _sine(self.highest_hz, len(audio.samples), audio.sample_rate)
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


def _sine(frequency_hz: float | NDArray[np.floating], length: int, sample_rate: int) -> NDArray[np.floating]:
    return np.sin(2 * np.pi * np.cumsum(np.broadcast_to(frequency_hz, length)) / sample_rate)


def _faded(sound: NDArray[np.floating], sample_rate: int) -> NDArray[np.floating]:
    """Without fades, the clicks at its ends would carry a trigger into every band."""
    steps = np.arange(len(sound)) + 0.5
    ramp = np.minimum(np.minimum(steps, steps[::-1]) / (FADE_S * sample_rate), 1)
    return sound * np.sin(np.pi / 2 * ramp) ** 2


def _add(audio: Audio, sound: NDArray[np.floating], position: Position) -> NDArray[np.floating]:
    sound = _faded(sound[: len(audio.samples)], audio.sample_rate)
    spare = len(audio.samples) - len(sound)
    start = {"start": 0, "middle": spare // 2, "end": spare}[position]
    return audio.samples + np.pad(sound, (start, spare - start))


def _loudest(samples: NDArray[np.floating], length: int) -> int:
    """Where the `length` samples with the most energy start."""
    energy = np.concatenate([[0], np.cumsum(np.square(samples, dtype=np.float64))])
    return int(np.argmax(energy[length:] - energy[:-length]))


def _at_level_of(audio: Audio, changed: NDArray[np.floating]) -> NDArray[np.floating]:
    return changed * (rms(audio.samples) / max(rms(changed), 1e-20))


def _vocode(
    audio: Audio,
    tempo: float | NDArray[np.floating],
    semitones: float | NDArray[np.floating],
    *,
    preserve_formants: bool,
) -> NDArray[np.floating]:
    changed = import_extra("pedalboard", "lab").time_stretch(
        audio.samples[None],
        audio.sample_rate,
        tempo,
        semitones,
        high_quality=False,
        preserve_formants=preserve_formants,
    )[0, : len(audio.samples)]
    return np.pad(changed, (0, len(audio.samples) - len(changed)))


AnyKind = (
    Sine | Ultrasonic | Natural | TrojanRoom | JingleBack | Pbsm | EmoBack | Tremolo | Cluster | PythonTrigger
)
KINDS = {kind.model_fields["kind"].default: kind for kind in get_args(AnyKind)}


def _with_kind(given: Any) -> Any:
    if isinstance(given, str):
        raise ValueError("this needs keys and values, as in {kind: sine} or {python: mine.py:chirp}")
    if not isinstance(given, dict):
        return given
    if "python" in given:
        if given.get("kind", "python") != "python":
            raise ValueError("give either `kind` or `python`")
        return given | {"kind": "python"}
    built_in = [kind for kind in KINDS if kind != "python"]
    if not isinstance(kind := given.get("kind"), str):
        raise ValueError(f"add `python: file.py:function`, or a `kind`. Choose from: {', '.join(built_in)}")
    if kind not in KINDS:
        raise ValueError(f"there is no trigger of kind `{kind}`. {suggest(kind, built_in)}")
    return given


TriggerSpec = Annotated[AnyKind, Field(discriminator="kind"), BeforeValidator(_with_kind)]
