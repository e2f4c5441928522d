"""Profiles: the YAML files under `calibration/`, whether written by hand or by `harness calibrate`.

A room, a loudspeaker and a recorder share one format. Wherever a profile is asked for, an audio file or
a SOFA file stands for a profile that holds that impulse response and nothing else.
"""

import hashlib
import math
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, PositiveFloat, model_validator

from harness.acoustics.sofa import is_sofa, read_sofa
from harness.errors import InputError
from harness.io.storage import check_format, file_digest, key_of, write_text
from harness.io.yaml import ExistingPath, Spec, load_yaml

FORMAT = 1
MIN_RATE, MAX_RATE = 8000, 384_000
SPEED_OF_SOUND_M_S = 343.0
WALL_CLEARANCE_M = 0.1
MIN_DISTANCE_M = 0.05
MAX_REFLECTION_ORDER = 150
MAX_RESPONSE_S = 20

Decibels = Annotated[float, Field(ge=-200, le=100)]
Curve = Annotated[dict[PositiveFloat, Decibels], Field(min_length=2)]
"""Decibels by frequency in hertz."""
Point = tuple[PositiveFloat, PositiveFloat, PositiveFloat]
Weighting = Literal["A", "C", "Z"]
Distance = Annotated[float, Field(ge=MIN_DISTANCE_M, le=100)]


class Shoebox(Spec):
    """A rectangular room with one loudspeaker and one microphone."""

    size_m: Point
    """Length, width and height."""
    rt60_s: float = Field(ge=0.05, le=5)
    """The time that sound takes to die away by 60 dB."""
    loudspeaker_m: Point
    """Where the loudspeaker stands, from a corner of the floor."""
    towards_m: Point
    """The microphone lies on the line from the loudspeaker through this point."""
    distance_m: Distance = 1.0
    """From the loudspeaker to the microphone."""

    def microphone_m(self, distance_m: float) -> list[float]:
        """Where the microphone stands at that distance. Raises `ValueError` if that is outside the room."""
        span_m = math.dist(self.loudspeaker_m, self.towards_m)
        heading = [(to - at) / span_m for at, to in zip(self.loudspeaker_m, self.towards_m, strict=True)]
        reach_m = min(
            ((size - at if step > 0 else at) - WALL_CLEARANCE_M) / abs(step)
            for at, step, size in zip(self.loudspeaker_m, heading, self.size_m, strict=True)
            if step
        )
        if distance_m > reach_m:
            raise ValueError(
                f"distance_m {distance_m:g} puts the microphone outside this room, which has "
                f"{math.floor(reach_m * 10) / 10:g} m in front of its loudspeaker. Choose a larger room"
            )
        return [at + step * distance_m for at, step in zip(self.loudspeaker_m, heading, strict=True)]

    @property
    def reflection_order(self) -> int:
        """How many walls a sound can meet within the first two thirds (40 dB) of its decay."""
        walls_per_m = math.hypot(*(1 / size for size in self.size_m))
        return math.ceil(SPEED_OF_SOUND_M_S * self.rt60_s * 2 / 3 * walls_per_m)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if any(at >= size for at, size in zip(self.loudspeaker_m, self.size_m, strict=True)):
            raise ValueError("loudspeaker_m is outside the room. Keep each number below that of size_m")
        if self.towards_m == self.loudspeaker_m:
            raise ValueError("towards_m gives a direction, so it must differ from loudspeaker_m")
        if self.reflection_order > MAX_REFLECTION_ORDER:
            raise ValueError(
                f"this room needs {self.reflection_order} orders of reflection, and the limit is "
                f"{MAX_REFLECTION_ORDER}. Shorten rt60_s, or use a measured impulse response"
            )
        self.microphone_m(self.distance_m)
        return self


class RecorderSettings(Spec):
    """What a recorder does to the sound that reaches it. A setting that is left out does nothing."""

    sample_rate: int | None = Field(None, ge=MIN_RATE, le=MAX_RATE)
    """The recording's rate. Without it, the playback's."""
    latency_s: float | None = Field(None, ge=-3600, le=3600)
    """When the start of the playback is heard in the recording. Negative: the recorder started late."""
    drift_ppm: float | None = Field(None, ge=-10_000, le=10_000)
    """How fast the recorder's clock runs. Positive makes the recording longer."""
    polarity: int | None = None
    """1, or -1 to invert."""
    gain_db: Decibels | None = None
    """The recorded level relative to the playback. The recorder clips at full scale."""
    noise_floor_db: Curve | None = None
    """Steady noise at a fixed level: dBFS in the third-octave band around each frequency."""
    band_hz: tuple[Annotated[float, Field(ge=0)], PositiveFloat] | None = None
    """The lowest and highest frequency kept, such as [300, 3400] for a telephone."""
    noise_suppression_db: float | None = Field(None, ge=0, le=60)
    """How far a noise suppressor may turn down whatever is steady."""
    agc_db: float | None = Field(None, ge=0, le=60)
    """How far automatic gain control may turn the level up or down."""
    gate_db: Decibels | None = None
    """A noise gate closes below this level, relative to the speech. Try -15."""
    codec: Literal["none", "aac", "opus"] | None = None
    bitrate_kbps: int | None = Field(None, ge=6, le=256)
    """The codec's bit rate. Without it, 64 for AAC and 24 for Opus."""

    @model_validator(mode="after")
    def _settings_make_sense(self) -> Self:
        if self.polarity not in (None, 1, -1):
            raise ValueError(f"polarity is 1 or -1, not {self.polarity}")
        if self.band_hz and self.band_hz[0] >= min(self.band_hz[1], 4000):
            raise ValueError("band_hz is [lowest, highest], and the lowest must be under 4000")
        return self


class Measured(Spec):
    """What `harness calibrate` found. A figure that the recording could not support is absent."""

    recorder: str
    """The recorder that was measured. A report shows it beside a simulated recorder with this profile."""
    condition: str | None = None
    recording_digest: str | None = None
    offset_s: float | None = None
    """Where the start of the playback was heard in the recording."""
    handed_over_s: float | None = None
    """When the playback was sent to the loudspeaker. `offset_s` less this is the latency."""
    bandwidth_hz: tuple[float, float] | None = None
    rt60_s: float | None = None
    rt60_by_octave_s: dict[float, float] = Field(default_factory=dict)
    direct_to_reverberant_db: float | None = None
    frequency_response_db: dict[float, float] = Field(default_factory=dict)
    noise_dbfs: float | None = None
    snr_db: float | None = None
    """The sweep's level over that of the noise."""
    full_scale_db_spl: float | None = None
    """Add this to a recorded level in dBFS to get dB SPL."""
    noise_db_spl: float | None = None
    meter_weighting: Weighting | None = None
    meter_db_spl: float | None = None
    """The level meter's reading at the recorder, for pink noise played at `meter_playback_dbfs` RMS."""
    meter_playback_dbfs: float | None = None
    notes: list[str] = Field(default_factory=list)


class ResponseChoice(Spec):
    """Picks one impulse response from a file that holds several. Each number counts from 1."""

    measurement: int | None = Field(None, ge=1)
    """Which of a SOFA file's measurements. Absent means the first."""
    receiver: int | None = Field(None, ge=1)
    """Which of a SOFA file's receivers, or of an audio file's channels. Absent means the first."""
    emitter: int | None = Field(None, ge=1)
    """Which emitter, if a SOFA file has a response for each. Absent means the first."""

    @property
    def choice(self) -> dict[str, int]:
        return self.model_dump(include=set(ResponseChoice.model_fields), exclude_none=True)


class Profile(ResponseChoice, RecorderSettings):
    """A room, a loudspeaker, a recorder, or all three as measured together."""

    format: int = FORMAT
    description: str = ""
    shoebox: Shoebox | None = None
    impulse_response: ExistingPath | None = None
    """An audio file or a SOFA file. Its level and leading silence are ignored."""
    response_db: Curve | None = None
    """A frequency response. It is interpolated over log frequency, and is flat beyond its ends."""
    measured: Measured | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_newer_format(cls, given: Any) -> Any:
        # This runs before the keys are checked, since a newer format may have keys that this one lacks.
        if isinstance(given, dict) and str(given.get("format")).isdecimal():
            check_format(Path("This profile"), int(given["format"]), FORMAT)
        return given

    @model_validator(mode="after")
    def _holds_the_choice(self) -> Self:
        return self.choosing({})

    def choosing(self, choice: dict[str, int]) -> Self:
        """This profile with another of its file's responses. Raises `ValueError` if it has no such one."""
        chosen, path = self.model_copy(update=choice) if choice else self, self.impulse_response
        if path and is_sofa(path):
            try:
                read_sofa(path, chosen.choice, MAX_RESPONSE_S)
            except InputError as error:
                raise ValueError(str(error)) from None
        elif wrong := [key for key in chosen.choice if key != "receiver" or not path]:
            raise ValueError(
                f"`{wrong[0]}` picks from the responses in a SOFA file, and there is none. Remove it"
            )
        return chosen

    def key(self) -> str:
        """A hash of all that affects the sound. It does not depend on where the files are."""
        settings = self.model_dump(exclude={"description", "measured", "impulse_response"}, exclude_none=True)
        if (path := self.impulse_response) and is_sofa(path):
            samples, sample_rate = read_sofa(path, self.choice, MAX_RESPONSE_S)
            return key_of(settings, hashlib.sha256(samples.tobytes()).hexdigest(), sample_rate)
        return key_of(settings, path and file_digest(path))


def load_profile(path: Path) -> Profile:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return Profile.model_construct(impulse_response=path)
    return _load_version(path, file_digest(path) if path.is_file() else None)


@lru_cache(maxsize=64)
def _load_version(path: Path, digest: str | None) -> Profile:
    """A grid asks for one profile thousands of times. The `digest` tells when its file has changed."""
    try:
        return load_yaml(path, Profile)
    except InputError as error:
        raise InputError(str(error).replace("This profile", str(path), 1)) from None


def write_profile(path: Path, profile: Profile) -> None:
    """Store a profile whose impulse response lies beside `path`, so that the two can be moved together."""
    stored = {"format": FORMAT, "description": ""} | profile.model_dump(exclude_none=True)
    if profile.impulse_response:
        stored["impulse_response"] = profile.impulse_response.name
    text = yaml.safe_dump(stored, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100)
    write_text(path, text)
