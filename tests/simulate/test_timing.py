"""The truth is checked against the recording itself, by plain correlation."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy import signal

from harness.io.audio import Audio, write_wav
from harness.rig.simulated import SimulateSpec, simulate


def correlation(recording, bursts, at_s):
    rate = bursts.sample_rate
    probe = bursts.samples[round(at_s * rate) :][: rate // 4]
    return signal.correlate(recording.resampled(rate).samples, probe, "valid")


def heard_at(recording, bursts, at_s):
    return np.abs(correlation(recording, bursts, at_s)).argmax() / bursts.sample_rate


def test_a_loopback_changes_nothing(record, bursts):
    recording, truth = record({})
    assert recording.digest == bursts.digest
    assert truth.recording_time(3.0) == 3.0


@pytest.mark.parametrize(
    "settings",
    [
        {"latency_s": 0.4567},
        {"latency_s": -1.25},
        {"drift_ppm": 200},
        {"drift_ppm": -150, "sample_rate": 44100, "latency_s": 2},
        {"codec": "aac"},
        {"codec": "aac", "sample_rate": 37000},
        {"codec": "opus"},
        {"codec": "opus", "sample_rate": 44100},
        {"codec": "opus", "sample_rate": 8000},
        {"band_hz": (300, 3400)},
        {"noise_suppression_db": 20, "agc_db": 12, "gate_db": -15, "snr_db": 20},
        {"headroom_db": 0},
    ],
    ids=str,
)
def test_the_truth_says_where_the_playback_lies(record, bursts, settings):
    recording, truth = record(settings)
    for at_s in (2.2, 18.5):
        assert heard_at(recording, bursts, at_s) == pytest.approx(truth.recording_time(at_s), abs=1e-4)
    assert recording.sample_rate == settings.get("sample_rate", 16000)


def test_the_truth_holds_for_every_shipped_profile(record, bursts, calibration):
    keys = {"rooms": "room", "loudspeakers": "loudspeaker", "recorders": "profile"}
    paths = sorted(calibration.glob("*/*.yaml"))
    assert {path.parent.name for path in paths} == set(keys)
    for path in paths:
        recording, truth = record({keys[path.parent.name]: path})
        assert heard_at(recording, bursts, 18.5) == pytest.approx(truth.recording_time(18.5), abs=2e-4), path


def test_a_fast_clock_makes_a_longer_recording(record, bursts):
    recording, _ = record({"drift_ppm": 1000})
    assert len(recording.samples) == pytest.approx(len(bursts.samples) * 1.001, abs=1)


def test_the_truth_is_the_direct_sound_under_a_stronger_reflection(record, bursts):
    recording, truth = record({"reflection_db": 6, "reflection_s": 0.007, "latency_s": 0.5})
    assert truth.recording_time(4.2) == pytest.approx(4.7)
    assert heard_at(recording, bursts, 4.2) == pytest.approx(4.707)
    peaks = correlation(recording, bursts, 4.2)
    assert peaks[round(4.7 * 16000)] / peaks.max() == pytest.approx(0.5, abs=0.05)


def test_a_measured_room_is_timed_from_its_first_arrival(record, bursts, tmp_path):
    impulse = np.zeros((9600, 2))
    impulse[[2400, 2700], 0] = 0.3, 1.0
    impulse[100, 1] = 1.0  # The second channel is another microphone's.
    soundfile.write(tmp_path / "room.flac", impulse, 48000)
    recording, truth = record({"room": tmp_path / "room.flac"})
    assert truth.recording_time(4.2) == pytest.approx(4.2, abs=1e-4)
    assert heard_at(recording, bursts, 4.2) == pytest.approx(4.2 + 300 / 48000, abs=1e-4)


def test_polarity_inverts(record, bursts):
    assert np.array_equal(record({"polarity": -1})[0].samples, -bursts.samples)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("lost", lambda x: np.r_[x[:4000], x[5600:]]),
        ("zeroed", lambda x: np.r_[x[:4000], np.zeros(1600), x[5600:]]),
        ("inserted", lambda x: np.r_[x[:4000], np.zeros(1600), x[4000:]]),
        ("repeated", lambda x: np.r_[x[:5600], x[4000:]]),
    ],
)
def test_each_kind_of_fault(record, bursts, kind, expected):
    recording, truth = record({"faults": [{"kind": kind, "start_s": 0.25, "duration_s": 0.1}]})
    assert np.array_equal(recording.samples, expected(bursts.samples))
    assert heard_at(recording, bursts, 2.2) == pytest.approx(truth.recording_time(2.2))
    assert [truth.intact(*span) for span in [(0, 0.2), (0.2, 0.3), (0.4, 1)]] == [True, False, True]


@pytest.mark.parametrize("seed", range(4))
def test_the_truth_holds_between_many_random_faults(record, bursts, seed):
    kinds = ["lost", "zeroed", "inserted", "repeated"]
    settings = {"dropouts": 12, "dropout_kinds": kinds, "drift_ppm": 170, "latency_s": -0.6}
    recording, truth = record(settings, seed=seed)
    intact = [at_s for at_s in range(0, 20, 2) if truth.intact(at_s, at_s + 0.25)]
    assert len(truth.faults) >= 8
    assert intact
    for at_s in intact:
        assert heard_at(recording, bursts, at_s) == pytest.approx(truth.recording_time(at_s), abs=1e-4)


def test_a_recorder_that_starts_after_the_playback_still_leaves_a_file(record):
    recording, truth = record({"latency_s": -60, "codec": "aac", "snr_db": 10, "noise_suppression_db": 10})
    assert recording.duration_s < 0.5
    assert not truth.intact(19, 20)


def test_the_seed_decides_the_recording(record):
    settings = {"snr_db": 10, "dropouts": 2, "codec": "opus"}
    first, again, other = (record(settings, seed=seed)[0].digest for seed in (1, 1, 2))
    assert first == again != other


def test_memory_does_not_grow_with_the_playback(tmp_path, bursts, calibration):
    spec = SimulateSpec(
        profile=calibration / "recorders/narrow-band.yaml", snr_db=10, dropouts=3, reflection_db=0
    )

    def peak_bytes(repeats):
        write_wav(tmp_path / "long.wav", Audio(np.tile(bursts.samples, repeats), bursts.sample_rate))
        tracemalloc.start()
        simulate(tmp_path / "long.wav", spec, 0, tmp_path / "out.wav")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(15) < 1.5 * peak_bytes(2)
