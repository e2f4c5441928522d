"""Sweeps go through the simulator, and the figures must be those that it was given."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from harness.acoustics.locate import NoSweeps, UnusableRecording, find_sweeps
from harness.acoustics.measure import MeterReading, measure
from harness.acoustics.noise import weighted_db
from harness.acoustics.sweep import make_sweeps, read_sweep
from harness.io.audio import Audio, read_wav, write_wav
from harness.rig.simulated import SimulateSpec, simulate

ROOM = {
    "room": Path(__file__).parents[2] / "calibration/rooms/meeting.yaml",
    "sample_rate": 16000,
    "snr_db": 35,
}
SWEEPS = make_sweeps(-18, code=77)


@pytest.fixture
def record(tmp_path):
    def record(sweeps=SWEEPS, **settings):
        write_wav(tmp_path / "sweeps.wav", sweeps.playback)
        simulate(tmp_path / "sweeps.wav", SimulateSpec(**settings), 0, tmp_path / "recording.wav")
        return tmp_path / "recording.wav"

    return record


def measure_file(path, meter=None, channel=None):
    return measure(find_sweeps(path, SWEEPS, channel), SWEEPS, "desk", meter)


@pytest.mark.parametrize(("drift_ppm", "polarity", "sample_rate"), [(140, -1, 44100), (-900, 1, 16000)])
def test_the_figures_are_those_of_the_simulated_room(record, drift_ppm, polarity, sample_rate):
    settings = {"drift_ppm": drift_ppm, "polarity": polarity, "sample_rate": sample_rate}
    found = measure_file(record(**ROOM | settings, gain_db=-7, latency_s=1.2345))
    assert found.profile.drift_ppm == pytest.approx(drift_ppm, abs=0.5)
    assert (found.profile.polarity, found.profile.sample_rate) == (polarity, sample_rate)
    assert found.profile.gain_db == pytest.approx(-7, abs=0.2)
    assert found.measured.offset_s == pytest.approx(1.2345, abs=1e-4)
    assert found.measured.rt60_s == pytest.approx(0.4, rel=0.08)
    assert found.measured.notes == []


def test_a_loopback_is_flat_and_has_no_room(record):
    measured = measure_file(record(), MeterReading(70)).measured
    assert (measured.noise_dbfs, measured.noise_db_spl) == (None, None)  # digital silence has no level
    assert max(abs(db) for hz, db in measured.frequency_response_db.items() if hz >= 60) <= 0.3
    assert (measured.rt60_s, measured.snr_db, measured.bandwidth_hz) == (None, None, (20, 23000))


def test_bandwidth_through_a_narrow_band_and_a_codec(record):
    found = measure_file(record(**ROOM, band_hz=(300, 3400), codec="aac", latency_s=0.5))
    low_hz, high_hz = found.measured.bandwidth_hz
    assert 170 < low_hz < 330
    assert 3300 < high_hz < 3600
    assert (found.measured.offset_s, found.profile.polarity) == (pytest.approx(0.5, abs=1e-4), 1)


def test_latency_is_the_direct_sounds_under_a_stronger_reflection(record):
    found = measure_file(record(**ROOM, reflection_db=6, reflection_s=0.02, latency_s=70))
    assert found.measured.offset_s == pytest.approx(70, abs=1e-4)


def test_the_noise_floor_and_a_meter_reading(record):
    path = record(sample_rate=16000, gain_db=-10, noise_floor_db={100: -80, 5000: -80})
    found = measure_file(path, MeterReading(70, "Z"))
    samples = read_wav(path).samples
    noise_dbfs, pink_dbfs = (20 * np.log10(samples[16000 * at_s :][:40000].std()) for at_s in (0, 6))
    assert found.profile.noise_floor_db[1000] == pytest.approx(-80, abs=1)
    assert found.measured.noise_dbfs == pytest.approx(noise_dbfs, abs=0.4)
    assert found.measured.full_scale_db_spl == pytest.approx(70 - pink_dbfs, abs=0.3)
    assert found.measured.noise_db_spl == pytest.approx(70 - pink_dbfs + noise_dbfs, abs=0.5)
    assert found.measured.meter_playback_dbfs == pytest.approx(pink_dbfs + 10, abs=0.3)


@pytest.mark.parametrize(
    ("weighting", "frequency_hz", "standard_db"),
    [
        ("A", 100, -19.1),
        ("A", 1000, 0),
        ("A", 10000, -2.5),
        ("C", 50, -1.3),
        ("C", 10000, -4.4),
        ("Z", 50, 0),
    ],
)
def test_weightings_follow_the_standards_table(weighting, frequency_hz, standard_db):
    tone = 2**0.5 * np.sin(2 * np.pi * frequency_hz * np.arange(48000) / 48000)
    assert weighted_db(tone, 48000, weighting) == pytest.approx(standard_db, abs=0.1)


def test_gain_control_does_not_give_the_twin_a_worse_snr(record):
    """The gain is down during the sweeps and up in the pauses, which once cost the twin 12 dB of SNR."""
    settings = ROOM | {"snr_db": None, "noise_floor_db": {100: -70, 5000: -70}}
    plain, ridden = (measure_file(record(**settings, agc_db=range_db)) for range_db in (None, 6))
    assert plain.profile.agc_db is None
    assert "Gain control" in ridden.measured.notes[0]
    assert ridden.profile.agc_db == pytest.approx(6, abs=1)
    assert ridden.profile.gain_db == pytest.approx(plain.profile.gain_db, abs=1)
    assert ridden.profile.noise_floor_db[1000] == pytest.approx(-70, abs=1.5)


def test_noise_that_comes_and_goes_is_not_taken_for_gain_control(record):
    path = record(**ROOM)
    samples = read_wav(path).samples
    for start_s in (0, SWEEPS.starts_s[0] + 5, SWEEPS.starts_s[1] + 5):
        samples[round(start_s * 16000) :][:48000] += np.random.default_rng(0).standard_normal(48000) * 0.005
    write_wav(path, Audio(samples, 16000))
    assert measure_file(path).profile.agc_db is None


def test_a_door_slam_in_one_sweep_leaves_no_trace(record):
    path = record(**ROOM)
    clean, samples = measure_file(path), read_wav(path).samples
    slam = np.random.default_rng(0).standard_normal(3200) * 0.2
    samples[round((SWEEPS.starts_s[1] + 3) * 16000) :][:3200] += slam
    write_wav(path, Audio(samples, 16000))
    assert measure_file(path).measured.rt60_s == pytest.approx(clean.measured.rt60_s, rel=0.03)


def test_the_loudest_channel_is_taken_unless_one_is_named(record):
    path = record(**ROOM)
    soundfile.write(path, read_wav(path).samples[:, None] * [0.1, 1], 16000, "FLOAT")
    assert measure_file(path).profile.gain_db == pytest.approx(0, abs=0.2)
    assert measure_file(path, channel=1).profile.gain_db == pytest.approx(-20, abs=0.2)
    with pytest.raises(UnusableRecording, match="no channel 3"):
        measure_file(path, channel=3)


@pytest.mark.parametrize(
    ("settings", "note"),
    [
        ({"noise_suppression_db": 20, "snr_db": 20}, "noise suppression"),
        ({"latency_s": -10}, "after the pink noise"),
        ({"snr_db": 0}, "No RT60"),
    ],
)
def test_doubts_are_noted(record, settings, note):
    assert note in " ".join(measure_file(record(**ROOM | settings)).measured.notes)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"faults": [{"start_s": 19, "duration_s": 0.009}]}, "dropout of [89]"),
        ({"faults": [{"start_s": 19, "duration_s": 1}]}, "it has a gap"),
        ({"faults": [{"start_s": SWEEPS.end_s - 2.9, "duration_s": 9}]}, "stops before"),
        ({"headroom_db": 0}, "clips"),
        ({"snr_db": -14, "gain_db": -20}, "lost in noise"),
        ({"snr_db": -60, "gain_db": -70}, "no sweep"),
    ],
)
def test_a_spoilt_recording_gives_no_figures(record, settings, reason):
    with pytest.raises(UnusableRecording, match=reason):
        measure_file(record(**ROOM | settings))


def test_another_calibrations_recording_is_not_taken_for_this_one(record):
    with pytest.raises(NoSweeps):
        measure_file(record(make_sweeps(-18, code=78), **ROOM))


def test_channels_in_opposite_phase_do_not_cancel(record):
    heard = read_wav(path := record(**ROOM, gain_db=-7))
    soundfile.write(path, np.outer(heard.samples, [1, -1]), heard.sample_rate, "FLOAT")
    assert measure_file(path).profile.gain_db == pytest.approx(-7, abs=0.2)


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, 1)])
def test_a_silent_channel_does_not_lower_a_sweep(tmp_path, gains):
    soundfile.write(tmp_path / "sweep.wav", np.outer(SWEEPS.sweep.samples, gains), 48000, "FLOAT")
    assert read_sweep(tmp_path / "sweep.wav").sweep.samples.max() == SWEEPS.sweep.samples.max()
