from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from harness.acoustics.decay import measure_decay
from harness.acoustics.profile import load_profile
from harness.acoustics.response import Response, band_response, curve_response, first_arrival, load_response
from harness.io.audio import Audio

ROOMS = sorted((Path(__file__).parents[2] / "calibration/rooms").glob("*.yaml"))
RATE = 16_000


def decaying_noise(rt60_s, noise_db):
    rng = np.random.default_rng(0)
    envelope = 10 ** (-3 * np.arange(3 * RATE) / RATE / rt60_s)
    return rng.standard_normal(3 * RATE) * envelope + rng.standard_normal(3 * RATE) * 10 ** (noise_db / 20)


@pytest.mark.parametrize("rt60_s", [0.2, 0.6, 1.5])
@pytest.mark.parametrize("noise_db", [-200, -60, -46, -37])
def test_rt60_is_not_lengthened_by_noise(rt60_s, noise_db):
    assert measure_decay(decaying_noise(rt60_s, noise_db), RATE).rt60_s == pytest.approx(rt60_s, rel=0.06)


def test_there_is_no_rt60_under_heavy_noise_or_without_a_room():
    assert measure_decay(decaying_noise(0.5, -20), RATE).rt60_s is None
    assert measure_decay(signal.unit_impulse(RATE), RATE).rt60_s is None


def test_direct_to_reverberant_ratio():
    samples = decaying_noise(0.4, -200)
    samples[:80] = 0
    samples[0] = 2 * np.linalg.norm(samples)
    samples += np.random.default_rng(1).standard_normal(len(samples)) * 0.05
    assert measure_decay(samples, RATE).direct_to_reverberant_db(0) == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("path", ROOMS, ids=lambda path: path.stem)
def test_a_shoebox_rings_as_long_as_it_says(path):
    from pyroomacoustics.experimental import measure_rt60

    found_s = measure_rt60(load_response(path, RATE).samples, RATE, decay_db=30)
    assert found_s == pytest.approx(load_profile(path).shoebox.rt60_s, rel=0.08)


@pytest.mark.parametrize("distance_m", [0.5, 3.0])
def test_a_clip_through_a_room_starts_at_the_direct_sound(distance_m):
    room = load_response(ROOMS[-1], 48_000, distance_m)
    heard = room.apply(Audio(signal.unit_impulse(RATE, 1000, np.float32), RATE), tail_s=0.25)
    assert heard.duration_s == 1.25
    assert first_arrival(heard.samples, RATE) == pytest.approx(1000, abs=1)


def test_a_curve_becomes_a_filter_with_that_response():
    response = curve_response({100: -20, 400: 0, 2000: 0, 8000: -12}, RATE)
    _, gains = signal.freqz(response.samples, worN=[50, 200, 1000, 4000], fs=RATE)
    assert 20 * np.log10(np.abs(gains)) == pytest.approx([-20, -10, 0, -6], abs=0.2)


def test_resampling_keeps_a_filters_gain():
    assert Response.identity(48_000).resampled(RATE).speech_gain == pytest.approx(1, abs=0.01)


def test_ringing_ahead_of_a_narrow_filter_is_not_the_first_arrival():
    band = band_response(300, 3400, 48_000)
    assert first_arrival(band.samples, 48_000) == band.samples.argmax()


def test_a_close_reflection_that_is_a_little_stronger_is_not_the_first_arrival():
    samples = np.zeros(1000)
    samples[[100, 120]] = 0.9, 1.0
    assert first_arrival(samples, 48_000) == 100
