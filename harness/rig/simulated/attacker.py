"""Where a simulated attacker stands."""

import cmath
import math
from typing import Self

from pydantic import Field, model_validator

from harness.acoustics.profile import (
    MIN_DISTANCE_M,
    WALL_CLEARANCE_M,
    Decibels,
    Distance,
    Point,
    ResponseChoice,
    Shoebox,
)
from harness.io.yaml import ExistingPath


class AttackerSpec(ResponseChoice):
    """The loudspeaker that plays attacks with `source: attacker`. With no keys, it is where the talker is."""

    distance_m: Distance | None = None
    """How far it is from the microphone, in a shoebox room or in open air. Absent means the talker's."""
    azimuth_deg: float | None = Field(None, ge=-360, le=360)
    """Its direction from the microphone of a shoebox room, anticlockwise from the talker's. Default: 180."""
    position_m: Point | None = None
    """Where it stands in a shoebox room, from a corner of the floor."""
    room: ExistingPath | None = None
    """A response that was measured from its place."""
    profile: ExistingPath | None = None
    """What `harness calibrate` measured from its place, for a recorder whose own `profile` was measured."""
    loudspeaker: ExistingPath | None = None
    """A profile or an impulse response. Absent means the talker's."""
    gain_db: Decibels = 0.0
    """How much louder it plays than the talker's loudspeaker."""

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self._is_relative + bool(self.position_m) + bool(self.room or self.profile or self.choice) > 1:
            raise ValueError(
                "give only one of a distance and direction, a `position_m` and a measured response"
            )
        return self

    @property
    def _is_relative(self) -> bool:
        return self.distance_m is not None or self.azimuth_deg is not None

    def place_in(self, shoebox: Shoebox, talker_m: float) -> Point | None:
        """Where it stands when the microphone is `talker_m` from the talker. None if it states no place.

        Raises `ValueError` if it cannot stand there.
        """
        microphone_m, place_m = shoebox.microphone_m(talker_m), self.position_m
        if self._is_relative:
            scale = (self.distance_m or talker_m) / talker_m
            x, y, z = (scale * (to - at) for at, to in zip(microphone_m, shoebox.loudspeaker_m, strict=True))
            turned = complex(x, y) * cmath.rect(
                1, math.radians(180 if self.azimuth_deg is None else self.azimuth_deg)
            )
            place_m = microphone_m[0] + turned.real, microphone_m[1] + turned.imag, microphone_m[2] + z
        if place_m is None:
            return None
        where = f"the attacker at [{', '.join(f'{at:.2f}' for at in place_m)}]"
        if any(
            min(at, size - at) < WALL_CLEARANCE_M for at, size in zip(place_m, shoebox.size_m, strict=True)
        ):
            raise ValueError(
                f"{where} is outside this room of {' x '.join(f'{size:g}' for size in shoebox.size_m)} m, "
                "or against its wall. Move the attacker, or choose a larger room"
            )
        if self.position_m and math.dist(place_m, microphone_m) < MIN_DISTANCE_M:
            raise ValueError(f"{where} is inside the microphone. Move the attacker")
        return place_m
