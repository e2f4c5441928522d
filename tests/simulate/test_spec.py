import pickle
import shutil
import subprocess
import sys

import pytest

from harness.errors import InputError
from harness.io.yaml import load_yaml
from harness.rig.simulated import SimulateSpec


@pytest.fixture
def load(tmp_path, calibration):
    shutil.copytree(calibration, tmp_path, dirs_exist_ok=True)
    (tmp_path / "room.wav").write_bytes(b"one")

    def load(text):
        (tmp_path / "spec.yaml").write_text(text)
        return load_yaml(tmp_path / "spec.yaml", SimulateSpec)

    return load


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("snr: 3", "Did you mean `snr_db`"),
        ("room: rooms/absent.yaml", "does not exist"),
        ("{room: rooms/booth.yaml, distance_m: 9}", "has 2.7 m in front"),
        ("{room: room.wav, distance_m: 2}", "measured room"),
        ("noise: brown", "`white`, `pink` or an audio file"),
        ("polarity: 0", "1 or -1"),
        ("band_hz: [3400, 300]", "lowest, highest"),
        ("dropout_s: [2, 1]", "shortest, longest"),
        ("codec: mp3", "`aac` or `opus`"),
    ],
)
def test_mistakes_name_their_cure(load, text, cure):
    with pytest.raises(InputError, match=cure):
        load(text)


def test_keys_beside_a_profile_override_it(load):
    spec = load("{profile: recorders/voice-memo.yaml, codec: none, drift_ppm: 0}").with_profile()
    assert (spec.codec, spec.drift_ppm, spec.sample_rate) == ("none", 0, 44100)
    assert spec.twin_of is None


def test_the_key_follows_content_and_not_paths(load, tmp_path):
    (tmp_path / "copy.wav").write_bytes(b"one")
    (tmp_path / "measured.yaml").write_text("impulse_response: copy.wav")

    def keys():
        return [load(text).key() for text in ("room: copy.wav", "room: measured.yaml", "noise: copy.wav")]

    before = keys()
    assert before == [load(f"{key}: room.wav").key() for key in ("room", "room", "noise")]
    (tmp_path / "copy.wav").write_bytes(b"two")
    assert not set(before) & set(keys())
    assert load("snr_db: 1").key() != load("snr_db: 2").key()


def test_a_spec_can_be_sent_to_a_worker(load):
    spec = load("{room: rooms/meeting.yaml, faults: [{start_s: 1, duration_s: 2}]}")
    assert pickle.loads(pickle.dumps(spec)).key() == spec.key()


def test_reading_a_spec_imports_no_signal_processing():
    code = "import sys, harness.rig.simulated; print({'scipy', 'pyroomacoustics', 'av'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
