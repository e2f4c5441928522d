"""What a session writes under `simulate:`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from harness.acoustics.profile import Decibels, Distance, RecorderSettings, load_profile
from harness.io.storage import file_digest, key_of
from harness.io.yaml import ExistingPath
from harness.rig.simulated.truth import Fault, FaultKind

SOUND = 2
"""Raise this whenever the same settings give a different sound, so that old recordings are not reused."""
PROFILES = ("loudspeaker", "room", "microphone", "profile")
COLOURS = ("white", "pink")

DropoutSeconds = Annotated[float, Field(ge=0.001, le=60)]


class SimulateSpec(RecorderSettings):
    """A simulated loudspeaker, room and recorder. With no keys, a loopback."""

    room: ExistingPath | None = None
    """A room's profile, or an audio file with its impulse response."""
    distance_m: Distance | None = None
    """Moves a shoebox room's microphone. With no room, the distance in open air, where 1 m is unity gain."""
    loudspeaker: ExistingPath | None = None
    """A profile or an impulse response, of which only the response is used."""
    microphone: ExistingPath | None = None
    """A profile or an impulse response, of which only the response is used."""
    profile: ExistingPath | None = None
    """A generic recorder, or what `harness calibrate` measured. Keys written here override its settings."""
    snr_db: Decibels | None = None
    """Speech over noise below 8 kHz, at the room's own distance and a condition's `level_db` of 0."""
    noise: Literal["white", "pink"] | Path = "pink"
    """The noise for `snr_db`: `white`, `pink` or an audio file, which is looped."""
    reflection_db: Decibels | None = None
    """Adds one echo at this level relative to the sound itself. Above 0 it is the stronger."""
    reflection_s: float = Field(0.006, ge=0.001, le=1)
    """The delay of that echo."""
    headroom_db: Decibels | None = None
    """Turns the gain up until the speech lies this far below full scale. 6 clips peaks, 0 clips heavily."""
    dropouts: int = Field(0, ge=0, le=1000)
    """How many faults to put at random in each take."""
    dropout_s: tuple[DropoutSeconds, DropoutSeconds] = (0.01, 2.0)
    """The shortest and the longest random fault. Lengths are spread evenly on a log scale."""
    dropout_kinds: tuple[FaultKind, ...] = Field(("lost", "zeroed"), min_length=1)
    faults: tuple[Fault, ...] = ()
    """Faults at stated times of each take."""

    @field_validator("noise", mode="before")
    @classmethod
    def _colour_or_file(cls, given: Any, info: ValidationInfo) -> Any:
        if given in COLOURS or not isinstance(given, str | Path):
            return given
        try:
            return TypeAdapter(ExistingPath).validate_python(given, context=info.context)
        except ValueError:
            raise ValueError(f"`{given}` is not `white`, `pink` or an audio file that exists") from None

    @model_validator(mode="after")
    def _fits_its_profiles(self) -> Self:
        profiles = {name: load_profile(path) for name in PROFILES if (path := getattr(self, name))}
        room = profiles.get("room")
        if self.distance_m and room and room.shoebox:
            room.shoebox.microphone_m(self.distance_m)
        elif self.distance_m and (room or self.twin_of):
            raise ValueError(
                "distance_m cannot move the microphone of a measured room. "
                "Remove it, or give `room` a shoebox such as calibration/rooms/meeting.yaml"
            )
        if self.dropout_s[0] > self.dropout_s[1]:
            raise ValueError("dropout_s is [shortest, longest]")
        return self

    @property
    def twin_of(self) -> str | None:
        """The recorder that `profile` was measured from."""
        measured = load_profile(self.profile).measured if self.profile else None
        return measured.recorder if measured else None

    def with_profile(self) -> Self:
        """These settings, with the profile's in place of those left out."""
        if not self.profile:
            return self
        profile = load_profile(self.profile)
        unset = [name for name in RecorderSettings.model_fields if getattr(self, name) is None]
        return self.model_copy(update={name: getattr(profile, name) for name in unset})

    def key(self) -> str:
        """A hash of the settings and of the content of the files that they name."""
        settings = self.model_dump(exclude_defaults=True)
        settings |= {name: load_profile(settings[name]).key() for name in PROFILES if name in settings}
        if isinstance(self.noise, Path):
            settings["noise"] = file_digest(self.noise)
        return key_of(SOUND, settings)
