"""`harness calibrate` on real PortAudio. tests/acoustics has the measuring itself."""

import pytest
import soundfile
from click.testing import CliRunner

from harness.acoustics.profile import load_profile
from harness.cli import main
from tests.rig.afternoon import Afternoon


def test_the_sweeps_measure_each_microphone_and_its_clock(room, tmp_path):
    recorders = {
        "fast": {"device": "mic_48", "sample_rate": 48_005},
        "narrow": {"device": "mic_16", "sample_rate": 16_000},
    }
    afternoon = Afternoon(tmp_path, recorders)
    afternoon.session["loudspeaker"]["sound_check"] = False
    room.pactl("set-source-volume", "mic_16", "0.5")

    def calibrate():
        return CliRunner().invoke(main, ["calibrate", str(afternoon.write()), "--out", str(afternoon.out)])

    # After a real dropout on a loaded machine, the command asks to be run again.
    assert any(calibrate().exit_code == 0 for _ in range(3))
    fast, narrow = (load_profile(afternoon.out / f"{name}.yaml") for name in recorders)
    assert (fast.gain_db, narrow.gain_db) == pytest.approx((0, -6), abs=0.3)
    assert 7000 < narrow.measured.bandwidth_hz[1] <= 8000 < 18_000 < fast.measured.bandwidth_hz[1]
    assert 0 < fast.latency_s < 1
    assert fast.drift_ppm == pytest.approx(0, abs=3)

    # A device that runs at 48,005 Hz and calls it 48,000 is 104 ppm fast.
    path = max(afternoon.out.glob("recordings/fast/*.wav"), key=lambda path: path.stat().st_mtime)
    soundfile.write(path, soundfile.read(path)[0], 48_000, "PCM_24")
    result = calibrate()
    assert (result.exit_code, "playing" in result.output) == (0, False)
    assert load_profile(afternoon.out / "fast.yaml").drift_ppm == pytest.approx(104, abs=3)
