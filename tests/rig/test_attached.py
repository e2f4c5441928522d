"""The rig alone, on real PortAudio. test_faults.py has the faults that end a whole run."""

import signal
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import soundfile

from harness.align import align
from harness.errors import Incomplete
from harness.io.audio import Audio, read_audio, rms, to_db, write_wav
from harness.rig.recording import PeakMeter, RecordingFile
from harness.rig.specs import NoiseSpec
from harness.takes import Source, write_takes
from tests.rig.afternoon import descendants
from tests.rig.listening import likeness
from tests.rig.virtual_room import MICROPHONES


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    assert not descendants("attached/worker.py")


def test_every_microphone_gets_the_whole_sound_at_its_own_rate(room, make_rig, make_sound):
    sound = make_sound(1.5)
    microphones = {name: {"device": name, "sample_rate": rate} for name, rate in MICROPHONES.items()}
    with make_rig({"sample_rate": 44_100}, **microphones) as rig:
        files = rig.play(sound, "take")
    for name, rate in MICROPHONES.items():
        (path,) = files[name]
        assert soundfile.info(path).samplerate == rate
        assert likeness(path, sound) == pytest.approx((1, 1), abs=0.02)
        heard = read_audio(path)
        onset_s = np.argmax(np.abs(heard.samples) > 0.01) / rate
        assert 0 < onset_s - rig.handed_over_s[name] < 1  # the round trip, which the buffers bound


def test_a_fast_clock_is_measured(room, make_rig, make_sound, tmp_path):
    sources = [
        Source(name, name, 1, partial(read_audio, make_sound(1, name=f"{name}.wav"))) for name in ("a", "bb")
    ]
    takes = write_takes(tmp_path / "takes", sources, condition="", sample_rate=48_000, gain_db=0)
    with make_rig(fast={"device": "mic_48", "sample_rate": 48_005}) as rig:
        (path,) = rig.play(takes[0].playback, "take")["fast"]
    write_wav(path, Audio(read_audio(path).samples, 48_000))  # the rate that such a device would claim
    (found,) = align(path, takes).takes
    assert found.drift_ppm == pytest.approx(104, abs=5)


def test_channels_stay_apart_with_noise_on_the_second(room, make_rig, make_sound):
    sound, noise = make_sound(1.5), NoiseSpec(file=make_sound(1, name="noise-file.wav"), level_db=-40)
    gains = {channel: channel / 8 for channel in range(1, 9)}
    room.pactl("set-source-volume", "interface", *gains.values())
    microphones = {f"in{channel}": {"device": "interface", "channel": channel} for channel in gains}
    with make_rig({"noise_channel": 2}, right={"device": "pair", "channel": 2}, **microphones) as rig:
        files = rig.play(sound, "take", noise=noise)
    for channel, gain in gains.items():
        assert likeness(files[f"in{channel}"][0], sound) == pytest.approx((1, gain), abs=0.02)
    heard = read_audio(files["right"][0]).samples
    assert to_db(rms(heard[np.abs(heard).argmax() - 4000 :][:8000])) == pytest.approx(-40, abs=2)
    assert abs(likeness(files["right"][0], sound)[0]) < 0.1


def test_the_rest_carry_on_when_microphones_fail(room, make_rig, make_sound, once_recording, capsys):
    def three_faults():
        room.unplug("mic_44")
        room.pactl("suspend-source", "mic_16", 1)
        room.pactl("set-source-mute", "pair", 1)

    sound = make_sound(7)
    with make_rig(good="mic_48", unplugged="mic_44", suspended="mic_16", muted="pair") as rig:
        once_recording("muted", three_faults)
        files = rig.play(sound, "take")
        assert set(rig.lost) == {"unplugged", "suspended", "muted"}
        assert likeness(files["good"][0], sound)[0] > 0.99
        assert read_audio(files["unplugged"][0]).duration_s > 0.2
        assert "`muted` is down: it records only silence" in capsys.readouterr().out

        with pytest.raises(Incomplete, match="`unplugged`: it is unplugged"):
            rig.play(sound, "retake", only=["unplugged"])

        room.plug_in("mic_44")
        sound = make_sound(0.5)
        files = rig.play(sound, "take", only=["unplugged"])
    assert [path.name for (path,) in files.values()] == ["take-2.wav"]
    assert likeness(files["unplugged"][0], sound)[0] > 0.99


def test_a_stalled_loudspeaker_ends_the_take(room, make_rig, make_sound, once_recording):
    with make_rig({"device": "headphones"}, a="mic_48") as rig, room.playing(make_sound(30)):
        once_recording("a", lambda: room.pactl("suspend-sink", "headphones", 1))
        with pytest.raises(Incomplete, match="loudspeaker `headphones` cannot play"):
            rig.play(make_sound(20, name="take.wav"), "take")


def test_a_server_that_is_already_frozen_is_reported(room, make_rig, monkeypatch):
    monkeypatch.setattr("harness.rig.attached.process.OPEN_S", 1)
    room.server.send_signal(signal.SIGSTOP)
    with pytest.raises(Incomplete, match="sound server is frozen"), make_rig(a="mic_48"):
        pass


def test_a_disk_too_full_for_the_take_stops_it_before_it_starts(room, make_rig, make_sound, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: psutil.disk_usage("/")._replace(free=100_000))
    with make_rig(a="mic_48") as rig, pytest.raises(Incomplete, match=r"need 0\.9 MB .* 0\.1 MB is free"):
        rig.play(make_sound(5), "take")


@pytest.mark.parametrize(
    ("before", "after", "silent_s"), [(0, 0, 9), (0.1, 0, 9), (0.1, 1e-4, 9), (1, 1e-3, 0), (1e-3, 1e-4, 0)]
)
def test_hiss_after_sound_is_silence_and_a_faint_microphone_is_not(monkeypatch, before, after, silent_s):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("harness.rig.recording.time", clock)
    meter = PeakMeter()
    meter.add(before)
    clock.monotonic = lambda: 9
    meter.add(after)
    assert meter.silent_s == silent_s


def test_a_recording_can_be_read_before_it_is_closed(tmp_path):
    samples = np.array([0, 0.5, -0.25, 1e-5, 2, -2, np.nan], np.float32)
    file = RecordingFile(tmp_path, "take", 8000)
    for _ in range(3):
        file.write(samples)
    expected = np.tile([0, 0.5, -0.25, 1e-5, 1, -1, 0], 3)
    assert np.allclose(read_audio(file.path).samples, expected, atol=2e-7)
    assert np.allclose(soundfile.read(file.path)[0], expected, atol=2e-7)
    file.close()
