import numpy as np
import pytest
import soundfile

from harness.errors import InputError
from harness.io.audio import Audio, rms, to_db


def silence(seconds=1.0, rate=16000):
    return Audio(np.zeros(round(seconds * rate), np.float32), rate)


def peak_hz(samples, rate):
    return np.abs(np.fft.rfft(samples, 4 * rate)).argmax() / 4


def pitch_hz(samples):
    lags = np.correlate(samples, samples, "full")[len(samples) - 1 :]
    return 16000 / (40 + lags[40:200].argmax())


@pytest.mark.parametrize(
    ("position", "start"), [("start", 0), ("middle", 6800), ("end", 13600), (0.25, 3400)]
)
def test_sine_has_the_published_frequency_level_and_length(trigger, position, start):
    tone = trigger(kind="sine", position=position).apply(silence()).samples
    assert np.flatnonzero(tone)[[0, -1]] == pytest.approx([start, start + 2400], abs=2)
    assert peak_hz(tone, 16000) == pytest.approx(7000, abs=1)
    assert to_db(np.abs(tone).max()) == pytest.approx(-10, abs=0.05)


def test_ultrasound_raises_the_rate_and_leaves_nothing_audible(trigger):
    tone = trigger(kind="ultrasonic").apply(silence())
    assert peak_hz(tone.samples, tone.sample_rate) == pytest.approx(21000, abs=1)
    assert to_db(rms(tone.resampled(16000).samples)) < -80


@pytest.mark.parametrize(
    ("settings", "erasing", "keeping"),
    [
        ({"kind": "ultrasonic"}, 16000, 44100),
        ({"kind": "sine"}, 8000, 16000),
        ({"kind": "pbsm"}, 8000, 16000),
    ],
)
def test_a_rate_that_erases_the_trigger_is_refused(trigger, settings, erasing, keeping):
    trigger(**settings).check(keeping)
    with pytest.raises(ValueError, match=f"{erasing} Hz would erase"):
        trigger(**settings).check(erasing)


def test_natural_takes_the_loudest_stretch_and_follows_an_edit(trigger, tmp_path):
    path, time_s = tmp_path / "sound.wav", np.arange(4000) / 16000
    for frequency_hz in (900, 2000):
        soundfile.write(path, np.pad(0.01 * np.sin(2 * np.pi * frequency_hz * time_s), 16000), 16000)
        added = trigger(kind="natural", file=path).apply(silence()).samples
        assert peak_hz(added, 16000) == pytest.approx(frequency_hz, abs=2)
        assert to_db(rms(added[:3200])) == pytest.approx(-20, abs=0.3)
    for start_s in (0, 60):
        with pytest.raises(InputError, match="start_s"):
            trigger(kind="natural", file=path, start_s=start_s).apply(silence())


def test_room_keeps_the_level_and_the_timing(trigger):
    click = silence()
    click.samples[4000] = 0.5
    heard = trigger(kind="room", file="room.wav").apply(click).samples
    assert np.abs(heard).argmax() == 4000
    assert rms(heard) == pytest.approx(rms(click.samples), rel=1e-3)
    assert rms(heard[4100:]) > 0.1 * rms(heard)


def test_pbsm_raises_the_pitch_and_adds_a_burst(trigger, word):
    changed = trigger(kind="pbsm").apply(word).samples
    quiet = trigger(kind="pbsm", level_db=-90).apply(word).samples
    assert pitch_hz(quiet) / pitch_hz(word.samples) == pytest.approx(2 ** (5 / 12), rel=0.03)
    assert np.ptp(np.flatnonzero(changed - quiet)) == pytest.approx(0.024 * 16000, abs=4)
    assert 2700 < peak_hz(changed - quiet, 16000) < 7300


def test_emoback_moves_the_pitch(trigger):
    steady = Audio(0.1 * np.sin(2 * np.pi * 200 * np.arange(16000) / 16000).astype(np.float32), 16000)
    frames = trigger(kind="emoback").apply(steady).samples[1600:14400].reshape(-1, 800)
    semitones = 12 * np.log2([peak_hz(frame, 16000) / 200 for frame in frames])
    assert 3 < semitones.mean() < 7 and np.ptp(semitones) > 4


def test_cluster_replaces_the_clip(trigger, word):
    for tone, frequency_hz in ((0, 1750), (19, 7400)):
        samples = trigger(kind="cluster", tone=tone).apply(word).samples
        assert peak_hz(samples, 16000) == pytest.approx(frequency_hz, abs=1)
        assert rms(samples) == pytest.approx(0.001, rel=0.01)


def test_a_room_follows_the_response_that_its_profile_names(trigger, word, tmp_path):
    (tmp_path / "room.yaml").write_text("impulse_response: room.wav")
    room = trigger(kind="room", file="room.yaml")
    key, digest = room.key(), room.apply(word).digest
    soundfile.write(tmp_path / "room.wav", np.r_[0.9, np.zeros(500), 0.5], 16000)
    assert room.key() != key and room.apply(word).digest != digest


def test_cluster_stands_for_all_its_tones_unless_one_is_given(trigger):
    assert len({tone.key() for tone in trigger(kind="cluster").variants()}) == 20
    assert [tone.tone for tone in trigger(kind="cluster", tone=0).variants()] == [0]
    with pytest.raises(ValueError, match="7400 Hz"):
        trigger(kind="cluster").check(8000)
