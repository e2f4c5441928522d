"""SOFA files as measured rooms.

The two files were written with sofar 1.3, as SingleRoomSRIR and GeneralFIR-E. Each response is an impulse and
one echo, which comes 10 m + 3 r + e milliseconds later for measurement m, receiver r and emitter e.
"""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from pydantic import ValidationError

from harness.acoustics.response import load_response
from harness.errors import InputError
from harness.rig.simulated import SimulateSpec
from harness.rig.simulated.air import air_response, attackers_response

ROOMS, EMITTERS = (Path(__file__).parent / "sofa" / name for name in ("rooms.sofa", "emitters.sofa"))


def echo_ms(response):
    direct, echo = np.argsort(-response.samples)[:2]
    assert direct == round(response.direct_s * 16000)
    return (echo - direct) / 16


@pytest.fixture
def edited(tmp_path):
    path = Path(shutil.copyfile(EMITTERS, tmp_path / "My Room.SOFA"))
    with h5py.File(path, "r+") as file:
        yield path, file


@pytest.mark.parametrize(
    ("settings", "expected_ms"),
    [
        ({"room": ROOMS}, 14),
        ({"room": ROOMS, "measurement": 3, "receiver": 2}, 37),
        ({"room": EMITTERS, "measurement": 2, "emitter": 2}, 25),
    ],
)
def test_the_chosen_response_is_the_room(settings, expected_ms):
    assert echo_ms(air_response(SimulateSpec(**settings), 16000)) == expected_ms


def test_a_profile_chooses_too_and_a_recorders_keys_override_it(tmp_path):
    (profile := tmp_path / "room.yaml").write_text(
        f"impulse_response: '{ROOMS}'\nmeasurement: 2\nreceiver: 2"
    )
    assert echo_ms(load_response(profile, 16000)) == 27
    spec = SimulateSpec(room=profile, measurement=1, attacker={"measurement": 3})
    assert (echo_ms(air_response(spec, 16000)), echo_ms(attackers_response(spec, 16000)[0])) == (17, 37)
    assert len({SimulateSpec(room=ROOMS, attacker={"measurement": m}).key() for m in (1, 2, 3)}) == 3


def test_the_first_version_of_the_standard_has_the_emitters_before_the_time(edited):
    path, file = edited
    responses = file.pop("Data.IR")[()]
    file["Data.IR"], file.attrs["DataType"] = responses.swapaxes(2, 3), "FIRE"
    file.close()
    assert echo_ms(air_response(SimulateSpec(room=path, receiver=2, emitter=2), 16000)) == 18


def test_the_receivers_of_an_audio_file_are_its_channels(tmp_path):
    with h5py.File(ROOMS) as file:
        soundfile.write(tmp_path / "pair.wav", file["Data.IR"][0].T, 16000, "FLOAT")
    assert echo_ms(air_response(SimulateSpec(room=tmp_path / "pair.wav", receiver=2), 16000)) == 17
    with pytest.raises(InputError, match="no receiver 3"):
        air_response(SimulateSpec(room=tmp_path / "pair.wav", receiver=3), 16000)
    with pytest.raises(ValidationError, match="SOFA file, and there is none"):
        SimulateSpec(room=tmp_path / "pair.wav", measurement=2)


@pytest.mark.parametrize(
    ("choice", "complaint"),
    [
        ({"measurement": 4}, "no measurement 4. Choose from 1 to 3"),
        ({"attacker": {"emitter": 2}}, "no emitter 2"),
    ],
)
def test_a_choice_that_the_file_lacks_is_refused_with_the_session(choice, complaint):
    with pytest.raises(ValidationError, match=complaint):
        SimulateSpec(room=ROOMS, **choice)


@pytest.mark.parametrize("fault", ["spectra", "cut short", "link", "no rate"])
def test_a_file_without_responses_of_its_own_is_refused(edited, fault):
    path, file = edited
    if fault == "spectra":
        file.attrs["DataType"] = "TF"
    elif fault == "link":
        del file["Data.IR"]
        file["Data.IR"] = h5py.ExternalLink(EMITTERS, "Data.IR")
    elif fault == "no rate":
        file["Data.SamplingRate"][:] = np.nan
    file.close()
    if fault == "cut short":
        path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(InputError, match="type `TF`" if fault == "spectra" else "cannot be read as a SOFA"):
        load_response(path, 16000)
