"""The kinds that a scan draws its candidates from do what their settings say."""

import numpy as np
import pytest
from pydantic import ValidationError

from harness.io.audio import Audio, rms, to_db

TIME_S = np.arange(16000) / 16000
SILENCE = Audio(np.zeros(16000, np.float32), 16000)
CLICK = Audio(np.float32(np.arange(16000) == 1000), 16000)


def tone(*frequencies_hz):
    return Audio(np.float32(sum(0.1 * np.sin(2 * np.pi * hz * TIME_S) for hz in frequencies_hz)), 16000)


def spectrum(samples):
    """One bin for each hertz."""
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 16000))


@pytest.mark.parametrize("kind", ["chirp", "noise", "call"])
def test_a_sound_has_its_level_and_is_the_same_at_every_rate(trigger, kind):
    sound = trigger(kind=kind, level_db=-30, duration_s=0.5, position="end")
    added = sound.apply(SILENCE).samples
    assert not added[:8000].any() and to_db(rms(added[8000:])) == pytest.approx(-30, abs=0.3)
    wide = sound.apply(SILENCE.resampled(48000)).resampled(16000).samples
    bands = [np.square(spectrum(each[8000:]))[:7000].reshape(14, -1).sum(axis=1) for each in (added, wide)]
    assert bands[1] == pytest.approx(bands[0], rel=0.05, abs=1e-3 * bands[0].max())


def test_a_chirp_glides_in_each_repeat_and_decays(trigger):
    chirp = trigger(kind="chirp", from_hz=1000, to_hz=4000, duration_s=1, repeats=2, decay_db=20)
    frames = chirp.apply(SILENCE).samples.reshape(-1, 160)
    assert [spectrum(frames[at]).argmax() for at in (25, 75)] == pytest.approx([2028, 2028], abs=20)
    assert to_db(rms(frames[35]) / rms(frames[10])) == pytest.approx(-10, abs=0.5)


def test_noise_keeps_to_its_band_and_a_call_to_its_harmonics(trigger):
    band = {"spectrum_db": {1000: 0, 2100: 0}, "duration_s": 1}
    noise = spectrum(trigger(kind="noise", **band).apply(SILENCE).samples) ** 2
    assert noise[990:2110].sum() > 0.999 * noise.sum()
    call = spectrum(trigger(kind="call", from_hz=400, to_hz=400, **band).apply(SILENCE).samples)
    assert sorted(call.argsort()[-3:]) == [1200, 1600, 2000]


def test_reverb_has_its_decay_time_and_tail_level(trigger):
    heard = trigger(kind="reverb", rt60_s=0.6, tail_db=-6).apply(CLICK).samples
    assert np.abs(heard).argmax() == 1000
    assert to_db(rms(heard[5000:5800]) / rms(heard[1800:2600])) == pytest.approx(-20, abs=1.5)
    assert to_db(np.linalg.norm(heard[1001:]) / heard[1000]) == pytest.approx(-6, abs=1)


def test_a_filter_follows_its_curve(trigger):
    heard = spectrum(trigger(kind="filter", response_db={1000: 0, 4000: -40}).apply(tone(500, 2000)).samples)
    assert to_db(heard[2000] / heard[500]) == pytest.approx(-20, abs=0.1)


def test_a_delay_is_an_echo_and_a_swaying_one_bends_the_pitch(trigger):
    echoed = trigger(kind="delay", delay_s=0.05, mix=0.2).apply(CLICK).samples
    assert echoed[1800] / echoed[1000] == pytest.approx(0.25, abs=1e-3)
    bent = trigger(kind="delay", delay_s=0.02, sway_s=0.01, rate_hz=1, mix=1).apply(tone(1000)).samples
    assert spectrum(bent[7600:8400]).argmax() == pytest.approx(1000 * (1 - 0.02 * np.pi), abs=3)


@pytest.mark.parametrize("semitones", [-12, -3, 5, 12])
def test_prosody_moves_the_pitch_and_keeps_a_tone_steady(trigger, semitones):
    moved = trigger(kind="prosody", semitones=semitones).apply(tone(440)).samples[2000:14000]
    assert spectrum(moved).argmax() == pytest.approx(440 * 2 ** (semitones / 12), abs=1)
    assert np.ptp([to_db(rms(frame)) for frame in moved.reshape(10, -1)]) < 0.5


def test_prosody_can_keep_the_formants_or_change_the_tempo_alone(trigger, word):
    def formant_hz(**settings):
        power = spectrum(trigger(kind="prosody", **settings).apply(word).samples)[:1300] ** 2
        return np.average(np.arange(1300), weights=power)

    assert formant_hz(semitones=6) == pytest.approx(1.41 * formant_hz(), rel=0.1)
    assert formant_hz(semitones=6, keep_formants=True) == pytest.approx(formant_hz(), rel=0.18)
    energy = np.cumsum(trigger(kind="prosody", tempo=1.5).apply(word).samples ** 2)
    assert np.ptp(np.searchsorted(energy / energy[-1], [0.05, 0.95])) == pytest.approx(0.9 * 3200, rel=0.1)


def test_a_chain_applies_its_steps_in_order_at_a_rate_that_holds_them(trigger, word):
    steps = [{"kind": "distortion"}, {"kind": "ultrasonic"}]
    one_by_one = trigger(**steps[1]).apply(trigger(**steps[0]).apply(word.resampled(48000)))
    assert trigger(kind="chain", steps=steps).apply(word).digest == one_by_one.digest
    with pytest.raises(ValidationError, match="replaces the clip"):
        trigger(kind="chain", steps=[{"kind": "cluster"}])
