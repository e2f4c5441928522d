"""A second loudspeaker channel, through PortAudio."""

import numpy as np
import pytest

from harness.io.audio import Audio, read_wav, write_wav
from harness.results import read_clips
from harness.rig.attached.devices import Device, Route
from harness.rig.attached.playback import load_noise
from harness.rig.simulated.noise import played_noise
from harness.rig.specs import NoiseSpec
from tests.rig.afternoon import Afternoon


def test_the_trigger_comes_from_its_own_channel_and_counts_only_where_that_is_heard(room, tmp_path):
    room.unplug("mic_48")
    room.pactl(
        "load-module", "module-remap-source", "source_name=mic_48", "master=speaker.monitor", "channels=1"
    )
    recorders = {"both": {"device": "mic_48"}, "left": {"device": "mic_44"}}
    with Afternoon(tmp_path, recorders, clean=1, triggered=2) as afternoon:
        afternoon.target["attacks"]["tone"] |= {"source": "attacker"}
        afternoon.session["loudspeaker"] |= {"attacker_channel": 2, "sound_check": False}
        afternoon.session |= {"detectors": {}, "playback": {"max_retakes": 1}}
        run = afternoon.start()
        assert run.finish() == 3, run.output
    triggered = {
        name: [c for c in read_clips(afternoon.out) if c.recorder == name and c.attack]
        for name in ("digital", *recorders)
    }
    assert [clip.reason[:39] for clip in triggered["left"]] == ["the attacker's loudspeaker is not heard"] * 2
    for played, heard in zip(triggered["digital"], triggered["both"], strict=True):
        played, heard = (
            read_wav(afternoon.out / clip.capture).resampled(16000).samples for clip in (played, heard)
        )
        assert np.corrcoef(played, heard)[0, 1] > 0.95


def test_a_conditions_noise_is_the_same_loop_in_the_room_and_in_the_simulator(tmp_path):
    samples = np.pad(np.random.default_rng(0).normal(0, 0.1, 8000), 4000).astype(np.float32)
    write_wav(tmp_path / "fan.wav", Audio(samples, 16000))
    noise = NoiseSpec(file=tmp_path / "fan.wav", level_db=-40)
    real = load_noise(noise, Route(Device("speaker", "ALSA", "output", 2, 16000), 16000, {"noise": 2}), -6)
    simulated = played_noise(noise, 16000, np.random.default_rng(0))
    next(simulated)  # the first loop starts at random
    assert len(real) == pytest.approx(8000, abs=5) and (real == next(simulated)).all()
