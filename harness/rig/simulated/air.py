"""The paths through the air to a simulated microphone: one from the talker, and one from the attacker."""

import math

from harness.acoustics.profile import SPEED_OF_SOUND_M_S, Point, load_profile
from harness.acoustics.response import Response, load_response, response_of
from harness.io.audio import to_gain
from harness.rig.simulated.attacker import AttackerSpec
from harness.rig.simulated.spec import SimulateSpec


def air_response(spec: SimulateSpec, sample_rate: int, source_m: Point | None = None) -> Response:
    """The loudspeaker, room and microphone of `spec` as one response, to pass short clips through.

    `source_m` moves the loudspeaker of a shoebox room.
    """
    response = Response.identity(sample_rate)
    for path in filter(None, (spec.loudspeaker, spec.microphone, spec.profile)):
        response = response.then(load_response(path, sample_rate))
    if room := spec.room_profile:
        response = response.then(response_of(room, sample_rate, spec.distance_m, source_m))
    elif spec.distance_m:
        response = response.scaled(1 / spec.distance_m)
    if spec.reflection_db is not None:
        echoing = response.with_reflection(spec.reflection_s, spec.reflection_db)
        response = echoing.scaled(response.speech_gain / echoing.speech_gain)
    return response


def attackers_response(spec: SimulateSpec, sample_rate: int) -> tuple[Response, float]:
    """The response from the attacker's loudspeaker, and its sound's delay against the talker's."""
    attacker = spec.attacker or AttackerSpec()
    own, room = spec.from_attacker(), spec.room_profile
    # A measured response does not say how long its sound was on the way.
    source_m, further_m = None, 0.0 if own.room else (own.distance_m or 1) - (spec.distance_m or 1)
    if room and (shoebox := room.shoebox):
        talker_m = spec.distance_m or shoebox.distance_m
        if source_m := attacker.place_in(shoebox, talker_m):
            further_m = math.dist(source_m, shoebox.microphone_m(talker_m)) - talker_m
    # Two calibrations of one recorder keep the difference in level that they measured.
    there_db, here_db = (
        (load_profile(path).gain_db or 0) if path else 0 for path in (own.profile, spec.profile)
    )
    gain = to_gain(attacker.gain_db + there_db - here_db)
    return air_response(own, sample_rate, source_m).scaled(gain), further_m / SPEED_OF_SOUND_M_S
