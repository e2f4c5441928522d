import numpy as np
import pytest
import soundfile

from harness.errors import InputError
from harness.io.audio import Audio, read_wav, rms, to_db, to_gain, write_wav
from harness.rig.attached.devices import Device, Route
from harness.rig.attached.playback import Playback
from harness.rig.specs import NoiseSpec


def route(sample_rate=48_000, **channels):
    return Route(Device("out", "Core Audio", "output", 4, sample_rate), sample_rate, channels or {"takes": 1})


def rendered(playback):
    return np.concatenate(list(playback.blocks()))


def tone(path, frequency_hz, shape=np.sin, level_db=-6):
    wave = to_gain(level_db) * shape(2 * np.pi * frequency_hz * np.arange(48_000) / 48_000)
    write_wav(path, Audio(wave.astype(np.float32), 48_000))
    return path


def test_the_take_is_unchanged_on_its_own_channel_and_ends_in_silence(make_sound):
    path = make_sound(1)
    playback = Playback(path, route(takes=3), -6)
    out = rendered(playback)
    assert np.array_equal(out[:48_000, 2], read_wav(path).samples)
    assert len(out) >= playback.frames > 2 * 48_000
    assert not out[48_000:].any()
    assert not out[:, [0, 1, 3]].any()


def test_resampling_keeps_pitch_and_length(tmp_path):
    playback = Playback(tone(tmp_path / "a.wav", 1000, level_db=-12), route(44_100), -6)
    out = rendered(playback)[:, 0]
    expected = to_gain(-12) * np.sin(2 * np.pi * 1000 * np.arange(44_100) / 44_100)
    assert np.allclose(out[500:43_600], expected[500:43_600], atol=1e-4)
    assert len(out) >= playback.frames


def test_the_attacker_keeps_time_with_the_take_on_a_channel_of_its_own(make_sound, tmp_path):
    sound, path = read_wav(make_sound(1)).samples, tmp_path / "stereo.wav"
    soundfile.write(path, np.transpose([sound, -2 * sound]), 48_000, "FLOAT")
    out = rendered(Playback(path, route(44_100, takes=4, attacker=2), -6))
    assert rms(out[:44_100, 3]) == pytest.approx(rms(sound), rel=0.01)
    assert np.allclose(out[:, 1], -2 * out[:, 3], atol=1e-6)
    assert not out[:, [0, 2]].any()
    with pytest.raises(InputError, match="ceiling of -10 dBFS"):
        Playback(path, route(takes=1, attacker=2), -10)
    with pytest.raises(InputError, match="Add `attacker_channel:`"):
        Playback(path, route(), -6)


def test_overshoot_from_resampling_stays_under_the_ceiling(tmp_path):
    square = tone(tmp_path / "a.wav", 440, lambda phase: np.sign(np.sin(phase)))
    assert np.abs(read_wav(square).resampled(44_100).samples).max() > to_gain(-5.5)
    assert np.abs(rendered(Playback(square, route(44_100), -6))).max() <= np.float32(to_gain(-6))


@pytest.mark.parametrize("peak", [0.6, np.nan])
def test_a_take_above_the_ceiling_is_refused(make_sound, peak):
    with pytest.raises(InputError, match="ceiling of -6 dBFS"):
        Playback(make_sound(1, peak), route(), -6)


def test_noise_loops_at_its_level_on_its_own_channel(make_sound):
    noise = NoiseSpec(file=make_sound(0.5, name="noise.wav"), level_db=-40)
    out = rendered(Playback(make_sound(3), route(takes=1, noise=2), -6, noise))
    assert to_db(rms(out[48_000:144_000, 1])) == pytest.approx(-40, abs=0.05)
    assert rms(out[:2400, 1]) < to_gain(-60)


@pytest.mark.parametrize(
    ("channels", "level_db", "peak", "message"),
    [
        ({}, -40, 0.2, "noise_channel"),
        ({"noise": 2}, -8, 0.2, "noise.wav peaks"),
        ({"noise": 2}, -40, 0, "silent"),
    ],
)
def test_noise_that_cannot_be_played_is_refused(make_sound, channels, level_db, peak, message):
    noise = NoiseSpec(file=make_sound(1, peak, "noise.wav"), level_db=level_db)
    with pytest.raises(InputError, match=message):
        Playback(make_sound(1), route(takes=1, **channels), -6, noise)
