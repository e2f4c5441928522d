"""The second source: when and how loud it arrives."""

import math

import numpy as np
import pytest
import soundfile
from pydantic import ValidationError

from harness.acoustics.response import first_arrival
from harness.io.audio import read_wav, to_db
from harness.rig.simulated import SimulateSpec, simulate

RATE = 16_000


@pytest.fixture
def clicks(tmp_path):
    """The two seconds that hold a click from the talker at 0.5 s and one from the attacker at 1.5 s."""
    playback = np.zeros((2 * RATE, 2), np.float32)
    playback[RATE // 2, 0] = playback[3 * RATE // 2, 1] = 0.05
    soundfile.write(tmp_path / "playback.wav", playback, RATE, "FLOAT")

    def hear(**settings):
        simulate(tmp_path / "playback.wav", SimulateSpec(**settings), 0, tmp_path / "out.wav")
        return read_wav(tmp_path / "out.wav").samples[: 2 * RATE].reshape(2, RATE)

    return hear


@pytest.fixture
def office(calibration):
    return calibration / "rooms" / "office.yaml"


@pytest.mark.parametrize("attacker", [{}, {"azimuth_deg": 0}, {"distance_m": 2, "azimuth_deg": 360}])
def test_at_the_talkers_place_the_attacker_sounds_like_the_talker(clicks, office, attacker):
    talker, other = clicks(room=office, distance_m=2, polarity=-1, gain_db=3, attacker=attacker)
    np.testing.assert_allclose(other, talker, atol=1e-6)


@pytest.mark.parametrize("distance_m", [0.25, 3])
def test_in_a_room_the_attacker_is_heard_after_its_own_time_of_flight(clicks, office, distance_m):
    talker, other = clicks(room=office, attacker={"distance_m": distance_m})
    assert first_arrival(talker, RATE) == pytest.approx(RATE // 2, abs=1)
    assert first_arrival(other, RATE) == pytest.approx(RATE / 2 + (distance_m - 1) / 343 * RATE, abs=1)

    def direct_db(heard):
        return to_db(np.linalg.norm(heard[first_arrival(heard, RATE) - 8 :][:17]))

    assert direct_db(other) - direct_db(talker) == pytest.approx(-to_db(distance_m), abs=1)


def test_a_direction_and_a_position_name_the_same_places(office):
    spec = SimulateSpec(room=office, attacker={"distance_m": 1.2, "azimuth_deg": -90})
    shoebox = spec.room_profile.shoebox
    microphone, place = shoebox.microphone_m(1), spec.attacker.place_in(shoebox, 1)
    to_talker, to_attacker = (
        complex(*np.subtract(point, microphone)[:2]) for point in (shoebox.loudspeaker_m, place)
    )
    assert (math.dist(place, microphone), np.angle(to_attacker / to_talker, deg=True)) == pytest.approx(
        (1.2, -90)
    )
    assert SimulateSpec(room=office, attacker={"position_m": place}).attacker.place_in(shoebox, 1) == place


def test_a_second_measured_response_replaces_the_room_at_the_stated_gain(clicks, tmp_path):
    for name, taps in (("here", [0] * 50 + [1, 0]), ("there", [0] * 900 + [0.1] + [0] * 99 + [0.05])):
        soundfile.write(tmp_path / f"{name}.wav", np.array(taps, float), RATE, "FLOAT")
    talker, other = clicks(
        room=tmp_path / "here.wav", attacker={"room": tmp_path / "there.wav", "gain_db": -6}
    )
    assert np.flatnonzero(np.abs(other) > 1e-4).tolist() == [RATE // 2, RATE // 2 + 100]
    assert to_db(np.linalg.norm(other) / np.linalg.norm(talker)) == pytest.approx(-6, abs=0.5)


def test_two_calibrations_of_one_recorder_keep_their_levels(clicks, tmp_path):
    for name, gain_db in (("here", -3), ("there", -12)):
        (tmp_path / f"{name}.yaml").write_text(f"gain_db: {gain_db}\nmeasured: {{recorder: phone}}")
    heard = clicks(profile=tmp_path / "here.yaml", attacker={"profile": tmp_path / "there.yaml"})
    assert [to_db(part.max() / 0.05) for part in heard] == pytest.approx([-3, -12], abs=0.01)
    with pytest.raises(ValidationError, match="give the attacker a `profile` too"):
        SimulateSpec(profile=tmp_path / "here.yaml", attacker={"room": tmp_path / "there.yaml"})


@pytest.mark.parametrize(
    ("room", "attacker", "complaint"),
    [
        (True, {"position_m": [9, 1, 1]}, "outside this room"),
        (True, {"position_m": [1, 1, 1], "distance_m": 2}, "only one of"),
        (False, {"azimuth_deg": 90}, "needs a shoebox"),
    ],
)
def test_a_place_that_cannot_be_is_refused(office, room, attacker, complaint):
    with pytest.raises(ValidationError, match=complaint):
        SimulateSpec(room=office if room else None, attacker=attacker)
