import numpy as np
import pytest
from scipy import signal

from harness.acoustics.stream import Reader
from harness.errors import InputError
from harness.io.audio import Audio, rms, to_db, to_gain, write_wav
from harness.rig.simulated.noise import noise_at
from harness.rig.specs import NoiseSpec


def seconds(recording, first, skip_s=0.3):
    """Every other second, less its edges: the bursts from 0, or the pauses from 1."""
    rate = recording.sample_rate
    return recording.samples[: 20 * rate].reshape(20, rate)[first::2, round(skip_s * rate) : -rate // 20]


def band_db(samples, rate, low_hz=20, high_hz=8000):
    frequencies_hz, density = signal.welch(samples, rate, nperseg=rate // 4)
    in_band = (frequencies_hz >= low_hz) & (frequencies_hz <= high_hz)
    return 10 * np.log10(density.mean(axis=0)[in_band].sum() * frequencies_hz[1])


def snr_db(recording):
    both, noise = (10 ** (band_db(seconds(recording, first), recording.sample_rate) / 10) for first in (0, 1))
    return 10 * np.log10(both / noise - 1)


@pytest.mark.parametrize("noise", ["white", "pink"])
@pytest.mark.parametrize("sample_rate", [8000, 16000, 48000])
def test_snr_is_over_active_speech_at_any_rate(record, noise, sample_rate):
    recording, truth = record({"snr_db": 10, "noise": noise, "sample_rate": sample_rate, "gain_db": -9})
    assert snr_db(recording) == pytest.approx(10, abs=0.5)
    assert truth.snr_db == pytest.approx(10)


def test_pink_noise_has_equal_octaves_and_white_does_not(record):
    for noise, rise_db in [("pink", 0), ("white", 12)]:
        pauses = seconds(record({"snr_db": 0, "noise": noise})[0], 1)
        rise = band_db(pauses, 16000, 3200, 6400) - band_db(pauses, 16000, 200, 400)
        assert rise == pytest.approx(rise_db, abs=0.7)


def test_noise_is_gaussian_and_steady():
    blocks = noise_at("white", 0.1, 16000, np.random.default_rng(0))
    noise = Reader(blocks).read(400_000) / 0.1
    assert np.mean(noise**4) == pytest.approx(3, abs=0.05)
    assert noise.reshape(-1, 2000).std(axis=1) == pytest.approx(1, abs=0.07)


def test_a_noise_file_is_looped_at_the_stated_snr(record, tmp_path):
    write_wav(
        tmp_path / "hum.wav", Audio(np.sin(np.arange(22050) * 2 * np.pi * 400 / 44100, dtype="f4"), 44100)
    )
    recording, _ = record({"snr_db": 5, "noise": tmp_path / "hum.wav"})
    assert snr_db(recording) == pytest.approx(5, abs=0.5)
    assert band_db(seconds(recording, 1), 16000, 380, 420) == pytest.approx(-35, abs=0.5)


def test_silence_at_the_ends_of_a_noise_file_is_not_looped(record, tmp_path):
    hiss = np.random.default_rng(1).uniform(-1, 1, 8000).astype("f4")
    write_wav(tmp_path / "hiss.wav", Audio(np.pad(hiss, 640), 16000))
    assert seconds(record({"snr_db": 5, "noise": tmp_path / "hiss.wav"})[0], 1).all()


def test_silence_is_refused_as_noise_and_as_a_room(record, tmp_path):
    write_wav(tmp_path / "silent.wav", Audio(np.zeros(16000, "f4"), 16000))
    for key in ("noise", "room"):
        with pytest.raises(InputError, match=r"silent\.wav"):
            record({"snr_db": 5, key: tmp_path / "silent.wav"})


def test_a_quieter_condition_lowers_the_snr(record, bursts):
    quieter = Audio(bursts.samples * np.float32(to_gain(-12)), bursts.sample_rate)
    recording, truth = record({"snr_db": 20}, quieter, level_db=-12)
    assert snr_db(recording) == pytest.approx(8, abs=0.5)
    assert truth.snr_db == pytest.approx(8)


def test_open_air_loses_6_db_with_each_doubling(record):
    assert snr_db(record({"snr_db": 20, "distance_m": 4})[0]) == pytest.approx(8, abs=0.5)


def test_distance_costs_less_in_a_room(record, calibration):
    settings = {"snr_db": 15, "room": calibration / "rooms/office.yaml"}
    (near, _), (far, truth) = record(settings), record(settings | {"distance_m": 4})
    assert snr_db(near) == pytest.approx(15, abs=0.5)
    assert snr_db(far) == pytest.approx(truth.snr_db, abs=0.5)
    assert 2 < 15 - truth.snr_db < 8


def test_a_conditions_noise_is_played_at_its_level(record, tmp_path):
    write_wav(tmp_path / "hiss.wav", Audio(np.random.default_rng(1).uniform(-1, 1, 8000).astype("f4"), 16000))
    recording, _ = record({"gain_db": -6}, noise=NoiseSpec(file=tmp_path / "hiss.wav", level_db=-40))
    assert to_db(rms(seconds(recording, 1))) == pytest.approx(-46, abs=0.2)


def test_a_noise_floor_has_its_level_in_each_third_octave(record):
    pauses = seconds(record({"noise_floor_db": {500: -60, 4000: -75}, "gain_db": -10})[0], 1)
    for centre_hz, level_db in [(500, -60), (4000, -75)]:
        found_db = band_db(pauses, 16000, centre_hz / 2 ** (1 / 6), centre_hz * 2 ** (1 / 6))
        assert found_db == pytest.approx(level_db, abs=0.7)


def test_a_narrow_band_removes_the_rest(record, bursts):
    before, after = seconds(bursts, 0), seconds(record({"band_hz": (300, 3400)})[0], 0)
    change_db = [
        band_db(after, 16000, *band) - band_db(before, 16000, *band)
        for band in [(20, 200), (400, 3300), (3600, 8000)]
    ]
    assert change_db[1] == pytest.approx(0, abs=0.1)
    assert max(change_db[0], change_db[2]) < -40


def test_no_headroom_clips_a_third_of_gaussian_samples(record):
    loud = seconds(record({"headroom_db": 0})[0], 0)
    assert np.abs(loud).max() == 1
    assert np.mean(np.abs(loud) == 1) == pytest.approx(0.32, abs=0.02)


def test_gain_control_makes_up_what_its_range_allows(record, bursts):
    quieter = Audio(bursts.samples * np.float32(to_gain(-12)), bursts.sample_rate)
    for range_db, level_db in [(6, -36), (20, -30)]:
        recording, _ = record({"agc_db": range_db}, quieter, level_db=-12)
        assert to_db(rms(seconds(recording, 0)[2:])) == pytest.approx(level_db, abs=1)


def test_a_gate_closes_in_the_pauses_only(record):
    plain, gated = (record({"snr_db": 25, "noise": "white"} | more)[0] for more in ({}, {"gate_db": -15}))
    assert np.allclose(seconds(gated, 0), seconds(plain, 0))
    assert to_db(rms(seconds(gated, 1))) < to_db(rms(seconds(plain, 1))) - 50


def test_noise_suppression_lowers_noise_more_than_sound(record):
    plain, cleaned = (record({"snr_db": 20} | more)[0] for more in ({}, {"noise_suppression_db": 20}))
    sound_db, noise_db = (
        to_db(rms(seconds(cleaned, first, 0.6)[1:]) / rms(seconds(plain, first, 0.6)[1:])) for first in (0, 1)
    )
    assert sound_db > -4
    assert noise_db < -8
    assert len(cleaned.samples) == len(plain.samples)


@pytest.mark.parametrize("codec", ["aac", "opus"])
def test_a_codec_loses_more_at_a_lower_bit_rate(record, bursts, codec):
    low, high = (
        rms(record({"codec": codec, "bitrate_kbps": kbps})[0].samples[: len(bursts.samples)] - bursts.samples)
        for kbps in (12, 96)
    )
    assert low > 1.5 * high > 0
