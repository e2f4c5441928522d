import shutil
from pathlib import Path

import pytest

from harness.acoustics.decay import measure_decay
from harness.acoustics.profile import load_profile, write_profile
from harness.acoustics.response import load_response
from harness.errors import InputError
from harness.rig.simulated import SimulateSpec

STORED = Path(__file__).parent / "format-1" / "desk.yaml"
"""Written by `harness calibrate` for the simulated booth. Every later version must open it as it is."""
SHOEBOX = "shoebox: {size_m: [4, 3, 2], rt60_s: 0.3, loudspeaker_m: [1, 1, 1], towards_m: [3, 2, 1]}"


def test_a_profile_of_format_1_opens_and_replays():
    twin = SimulateSpec(profile=STORED)
    settings = twin.with_profile()
    assert (twin.twin_of, settings.sample_rate, settings.drift_ppm, settings.polarity) == (
        "desk",
        16000,
        40,
        -1,
    )
    assert measure_decay(load_response(STORED, 16000).samples, 16000).rt60_s == pytest.approx(0.12, abs=0.02)


def test_a_profile_moves_with_its_impulse_response(tmp_path):
    shutil.copytree(STORED.parent, tmp_path / "moved")
    write_profile(tmp_path / "moved/copy.yaml", load_profile(STORED))
    copy = load_profile(tmp_path / "moved/copy.yaml")
    assert copy.impulse_response.parent == tmp_path / "moved"
    assert (copy.key(), copy.measured) == (load_profile(STORED).key(), load_profile(STORED).measured)


def test_a_newer_format_is_refused_before_its_keys_are_read(tmp_path):
    (tmp_path / "new.yaml").write_text("format: 2\ndirectivity: cardioid")
    with pytest.raises(InputError, match=r"new\.yaml has format 2.*Upgrade"):
        load_profile(tmp_path / "new.yaml")


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        (SHOEBOX.replace("[1, 1, 1]", "[1, 5, 1]"), "outside the room"),
        (SHOEBOX.replace("[3, 2, 1]", "[1, 1, 1]"), "must differ"),
        (SHOEBOX.replace("0.3", "4"), "orders of reflection"),
        ("response_db: {1000: 0}", "2 or more"),
    ],
)
def test_mistakes_name_their_cure(tmp_path, text, cure):
    (tmp_path / "room.yaml").write_text(text)
    with pytest.raises(InputError, match=cure):
        load_profile(tmp_path / "room.yaml")
