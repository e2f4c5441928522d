"""What the aligner reports about a recorder."""

import numpy as np
import pytest

from harness.align import align
from harness.align.result import setup_change
from harness.io.audio import Audio, read_wav
from harness.rig.simulated import SimulateSpec, simulate


def found_take(recording, path=None):
    (heard,) = align(path or recording.path, [recording.take]).takes
    return heard


@pytest.mark.parametrize(("drift_ppm", "polarity", "snr_db"), [(-200, -1, 30), (0, 1, 15), (137, -1, 0)])
def test_offset_drift_polarity_level_and_snr(studio, take, drift_ppm, polarity, snr_db):
    channel = {
        "drift_ppm": drift_ppm,
        "polarity": polarity,
        "snr_db": snr_db,
        "gain_db": -9,
        "noise": "white",
    }
    recording = studio.record(take, **channel, latency_s=1.2345, sample_rate=8000)
    heard = found_take(recording)
    assert heard.offset_s == pytest.approx(recording.truth.offset_s, abs=2e-5)
    assert heard.drift_ppm == pytest.approx(drift_ppm, abs=1)
    assert heard.polarity == polarity
    assert heard.snr_db == pytest.approx(snr_db, abs=3)
    assert heard.level_db == pytest.approx(-9, abs=0.5)
    assert heard.response_db == pytest.approx([0] * 4, abs=1)
    assert (heard.clipped_share, heard.faults) == (0, [])


@pytest.mark.parametrize("reflection_s", [0.002, 0.007, 0.03])
def test_the_direct_sound_is_the_first_arrival_not_the_strongest(studio, take, air, reflection_s):
    recording = studio.record(take, **air | {"snr_db": 5}, reflection_db=9, reflection_s=reflection_s)
    assert found_take(recording).offset_s == pytest.approx(recording.truth.offset_s, abs=2e-4)


def test_the_ghost_that_noise_suppression_puts_before_the_direct_sound_is_no_arrival(studio, take):
    echo = {"reflection_db": -5, "reflection_s": 0.004}
    recording = studio.record(take, **echo, snr_db=0, noise_suppression_db=25, latency_s=1)
    assert found_take(recording).offset_s == pytest.approx(recording.truth.offset_s, abs=2e-4)


def test_clipping_is_measured_at_any_ceiling(studio, recording):
    ceiling = np.quantile(np.abs(recording.samples), 0.95)
    clipped = found_take(recording, studio.save(np.clip(recording.samples, -ceiling, ceiling)))
    assert 0.02 < clipped.clipped_share <= 0.05
    assert found_take(recording).clipped_share < 1e-4


@pytest.mark.parametrize(
    ("channel", "low_hz", "high_hz"),
    [
        ({}, 22000, 24000),
        ({"sample_rate": 16000}, 7500, 8000),
        ({"band_hz": (100, 7000)}, 7000, 11000),
        ({"band_hz": (300, 3400)}, 3400, 5500),
    ],
)
def test_bandwidth(studio, channel, low_hz, high_hz):
    (take,) = studio.takes(8, sample_rate=48000)
    assert low_hz <= found_take(studio.record(take, snr_db=35, **channel)).bandwidth_hz <= high_hz


def test_noise_and_a_short_retake_are_no_change_of_setup(studio, take, air):
    (retake,) = studio.takes(1, salt="retake")
    channel = air | {"room": studio.room(rt60_s=0.8, direct_db=-8)}
    first = found_take(studio.record(take, **channel))
    for seed, (played, snr_db) in enumerate([(take, 0), (retake, 20), (retake, 0), (retake, 3)]):
        assert (
            setup_change(first, found_take(studio.record(played, seed, **channel | {"snr_db": snr_db})))
            is None
        )


def test_a_retake_of_a_faint_clip_is_no_change_of_setup_under_gain_control(studio, air, tmp_path):
    (take,) = studio.takes(12, tmp_path)
    (retake,) = studio.takes([Audio(studio.babble(0).samples / 5, 16000)], tmp_path, marker_db=take.marker_db)
    both = [read_wav(played.playback).samples for played in (take, retake)]
    simulate(studio.save(np.concatenate(both)), SimulateSpec(**air, agc_db=18), 0, tmp_path / "heard.wav")
    assert setup_change(*align(tmp_path / "heard.wav", [take, retake]).takes) is None


def test_a_changed_volume_or_a_covered_microphone_is_put_in_words(studio, take, air, recording):
    before = found_take(recording)
    assert (
        setup_change(before, found_take(studio.record(take, **air, gain_db=-5))) == "the level fell by 5.0 dB"
    )
    muffled = setup_change(before, found_take(studio.record(take, **air, band_hz=(50, 1800))))
    assert "the response from 2200 to 3200 Hz changed by -" in muffled


def test_a_figure_at_the_end_of_its_range_is_only_a_bound(studio, take):
    assert found_take(studio.record(take)).limits == {"snr_db": "at least", "bandwidth_hz": "at least"}
    muffled = found_take(studio.record(take, snr_db=30, band_hz=(200, 2000)))
    assert muffled.limits == {} and 2000 <= muffled.bandwidth_hz <= 3000
