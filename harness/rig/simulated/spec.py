"""What a session writes under `simulate:`."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from harness.acoustics.profile import (
    Decibels,
    Distance,
    Profile,
    RecorderSettings,
    ResponseChoice,
    load_profile,
)
from harness.io.mistakes import Mistake
from harness.io.storage import file_digest, key_of
from harness.io.yaml import ExistingPath
from harness.rig.simulated.attacker import AttackerSpec
from harness.rig.simulated.truth import Fault, FaultKind

SOUND = 2
"""Raise this whenever the same settings give a different sound, so that old recordings are not reused."""
PROFILES = ("loudspeaker", "room", "microphone", "profile")
COLOURS = ("white", "pink")

DropoutSeconds = Annotated[float, Field(ge=0.001, le=60)]


class SimulateSpec(ResponseChoice, RecorderSettings):
    """A simulated loudspeaker, room and recorder. With no keys, a loopback."""

    room: ExistingPath | None = None
    """A room's profile, or an audio file or a SOFA file with its impulse response."""
    distance_m: Distance | None = None
    """Moves a shoebox room's microphone. With no room, the distance in open air, where 1 m is unity gain."""
    loudspeaker: ExistingPath | None = None
    """A profile or an impulse response, of which only the response is used."""
    microphone: ExistingPath | None = None
    """A profile or an impulse response, of which only the response is used."""
    profile: ExistingPath | None = None
    """A generic recorder, or what `harness calibrate` measured. Keys written here override its settings."""
    attacker: AttackerSpec | None = None
    """A second source, for attacks with `source: attacker`."""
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
    def _makes_sense(self) -> Self:
        self._check_profiles()
        if self.dropout_s[0] > self.dropout_s[1]:
            raise ValueError("dropout_s is [shortest, longest]")
        if self.attacker:
            try:
                self._check_attacker(self.attacker)
            except ValueError as error:
                raise Mistake(str(error), "attacker") from None
        return self

    def _check_profiles(self) -> None:
        for path in filter(None, (self.loudspeaker, self.microphone, self.profile)):
            load_profile(path).choosing({})
        room = self.room_profile
        if self.choice and not room:
            raise ValueError(f"`{next(iter(self.choice))}` picks one of the responses of `room`. Add `room`")
        if self.distance_m and room and room.shoebox:
            room.shoebox.microphone_m(self.distance_m)
        elif self.distance_m and (room or self.twin_of):
            raise ValueError(
                "distance_m cannot move the microphone of a measured room. "
                "Remove it, or give `room` a shoebox such as calibration/rooms/meeting.yaml"
            )

    def _check_attacker(self, attacker: AttackerSpec) -> None:
        shoebox = room.shoebox if (room := self.room_profile) else None
        if (attacker.position_m or attacker.azimuth_deg is not None) and not shoebox:
            raise ValueError(
                "a position or a direction needs a shoebox `room`, such as calibration/rooms/meeting.yaml"
            )
        if attacker.distance_m and not shoebox and (room or self.twin_of):
            raise ValueError(
                "a measured room has no distances. Give the attacker a measured response of its own"
            )
        if self.twin_of and attacker.room:
            raise ValueError("this recorder's `profile` holds its room, so give the attacker a `profile` too")
        if attacker.profile and not self.twin_of:
            raise ValueError("`profile` goes with a recorder's own measured `profile`. Use `room` here")
        self.from_attacker()._check_profiles()
        if shoebox:
            attacker.place_in(shoebox, self.distance_m or shoebox.distance_m)

    @property
    def room_profile(self) -> Profile | None:
        return load_profile(self.room).choosing(self.choice) if self.room else None

    def from_attacker(self) -> Self:
        """These settings, with the attacker's loudspeaker and responses in place of the talker's."""
        attacker = self.attacker or AttackerSpec()
        changes = attacker.model_dump(include={*PROFILES, *attacker.choice}, exclude_none=True)
        if attacker.room:
            changes = dict.fromkeys(["distance_m", *ResponseChoice.model_fields]) | changes
        elif attacker.distance_m and not self.room:
            changes["distance_m"] = attacker.distance_m
        return self.model_copy(update=changes | {"attacker": None})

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
        if room := self.room_profile:
            settings["room"] = room.key()
        if self.attacker:
            settings["attacker"] = self.from_attacker().key(), self.attacker.model_dump(exclude=set(PROFILES))
        if isinstance(self.noise, Path):
            settings["noise"] = file_digest(self.noise)
        return key_of(SOUND, settings)
