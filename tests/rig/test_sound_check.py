import numpy as np
import pytest
from scipy.signal import butter, fftconvolve, sosfiltfilt

from harness.errors import Incomplete
from harness.io.audio import Audio, rms, to_db, to_gain
from harness.rig.sound_check import BAND_HZ, BURST_S, SAMPLE_RATE, check_sound, examine

SOUND = np.pad(check_sound(-20).samples, SAMPLE_RATE)
BURST = check_sound(-20).samples[-round(BURST_S * SAMPLE_RATE) :]


def recording(samples):
    return Audio(samples.astype(np.float32), SAMPLE_RATE)


def noise(snr_db, seed=0):
    white = np.random.default_rng(100 + seed).standard_normal(len(SOUND))
    in_band = sosfiltfilt(butter(12, BAND_HZ, "band", fs=SAMPLE_RATE, output="sos"), white)
    return white * rms(BURST) / rms(in_band) * to_gain(-snr_db)


def test_the_sound_starts_quiet_and_peaks_as_asked():
    samples = check_sound(-20).samples
    assert to_db(np.abs(samples).max()) == pytest.approx(-20, abs=0.01)
    assert to_db(np.abs(samples[:SAMPLE_RATE]).max()) < -45


@pytest.mark.parametrize("snr_db", [0, 10, 30])
def test_the_snr_is_measured(snr_db):
    assert examine(recording(SOUND + noise(snr_db))).snr_db == pytest.approx(snr_db, abs=1.5)


def test_it_is_heard_inverted_drifting_and_reverberant():
    decay = np.random.default_rng(1).standard_normal(8000) * 10 ** (-3 * np.arange(8000) / 8000)
    response = decay / np.linalg.norm(decay)
    response[0] = 0.3  # the direct sound is 10 dB under the reverberation
    heard = -fftconvolve(SOUND, response)[: len(SOUND)] + noise(10)
    drifted = Audio(heard.astype(np.float32), 100_000).resampled(100_015).samples
    assert examine(recording(drifted)).snr_db > 5


@pytest.mark.parametrize("seed", range(10))
def test_other_loud_sound_is_not_taken_for_it(seed):
    other = noise(30, seed)
    other[40_000 : 40_000 + 1500 * (seed + 1)] *= 100
    assert examine(recording(other)).snr_db is None


def test_each_bad_recorder_is_named_with_its_cure(room, make_rig, monkeypatch):
    monkeypatch.setattr("harness.rig.attached.streams.MUTED_AFTER_S", 0)  # which must not cut the check short
    room.pactl("set-source-mute", "mic_44", 1)
    room.pactl("set-source-volume", "mic_16", "400%")
    with make_rig(good="mic_48", muted="mic_44", hot="mic_16") as rig, pytest.raises(Incomplete) as error:
        rig.sound_check()
    assert "`muted` records only zeros" in str(error.value)
    assert "Privacy & Security > Microphone" in str(error.value)
    assert "`hot` clips" in str(error.value)
    assert "`good`" not in str(error.value)


def test_an_unplugged_recorder_fails_it_before_any_sound(room, make_rig, capsys):
    with make_rig(good="mic_48", gone="mic_44") as rig:
        room.unplug("mic_44")
        with pytest.raises(Incomplete, match=r"sound check failed.*\n  `gone`: it is unplugged"):
            rig.sound_check()
    assert "playing" not in capsys.readouterr().out


def test_the_wrong_loudspeaker_is_found_in_a_noisy_room(room, make_rig, make_sound):
    with (
        room.playing(make_sound(60)),
        make_rig({"device": "headphones"}, a="mic_48") as rig,
        pytest.raises(Incomplete, match="No recorder heard the loudspeaker, `headphones` channel 1"),
    ):
        rig.sound_check()


def test_a_low_snr_only_warns_and_a_recorder_that_is_not_wanted_is_not_tested(
    room, make_rig, make_sound, tmp_path, capsys
):
    room.pactl("set-source-mute", "mic_44", 1)
    with room.playing(make_sound(60, peak=0.05)), make_rig(a="mic_48", finished="mic_44") as rig:
        rig.sound_check(only=["a"])
    assert "`a` has a low SNR" in capsys.readouterr().out
    assert not (tmp_path / "recordings").exists()
