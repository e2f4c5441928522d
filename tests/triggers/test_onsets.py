"""When an added sound starts, and the sound on its own."""

import numpy as np
import pytest
from pydantic import ValidationError

from harness.errors import InputError
from harness.io.audio import Audio

RATE = 16000
CLIPS = [Audio(np.random.default_rng(n).normal(0, 0.05, RATE).astype(np.float32), RATE) for n in range(100)]


def spans_s(trigger, clips=CLIPS):
    return np.array([np.flatnonzero(trigger.added(clip).samples)[[0, -1]] for clip in clips]) / RATE


def test_a_fixed_onset_is_in_seconds_and_the_clips_end_cuts_the_sound(trigger):
    assert spans_s(trigger(kind="sine", onset_s=0.3), CLIPS[:1])[0] == pytest.approx([0.3, 0.45], abs=1e-3)
    assert spans_s(trigger(kind="sine", onset_s=0.9), CLIPS[:1])[0] == pytest.approx([0.9, 1.0], abs=1e-3)
    assert not trigger(kind="sine", onset_s=2).added(CLIPS[0]).samples.any()


@pytest.mark.parametrize(
    ("onset_s", "first_s", "last_s"), [("random", 0, 0.85), ([0.2, 0.4], 0.2, 0.4), ([0.5, 9], 0.5, 0.85)]
)
def test_random_onsets_fill_their_range_and_keep_the_sound_whole(trigger, onset_s, first_s, last_s):
    starts_s, ends_s = spans_s(trigger(kind="sine", onset_s=onset_s)).T
    assert first_s <= starts_s.min() < first_s + 0.05 and last_s - 0.05 < starts_s.max() <= last_s + 1e-3
    assert ends_s - starts_s == pytest.approx(0.15, abs=1e-3)


def test_a_random_onset_follows_the_seed_and_neither_the_level_nor_rounding(trigger):
    tone = trigger(kind="chain", steps=[{"kind": "sine", "onset_s": "random"}])
    first = spans_s(tone.seeded(1))
    assert (first != spans_s(tone.seeded(2))).mean() > 0.95 and tone.seeded(1).key() != tone.seeded(2).key()
    rounded = [Audio(np.nextafter(clip.samples, 1), RATE) for clip in CLIPS]
    faint = trigger(kind="sine", onset_s="random", level_db=-30, onset_seed=1).seeded(5)
    assert (first == spans_s(faint, rounded)).all()
    assert trigger(kind="sine").seeded(1) == trigger(kind="sine")


@pytest.mark.parametrize("settings", [{"onset_s": 0.1, "position": "end"}, {"onset_s": [0.4, 0.2]}])
def test_a_contradictory_onset_is_refused(trigger, settings):
    with pytest.raises(ValidationError, match="onset_s"):
        trigger(kind="sine", **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "ultrasonic"},
        {"python": "mine.py:hum"},
        {"kind": "chain", "steps": [{"kind": "chirp"}, {"python": "mine.py:hum"}]},
    ],
    ids=str,
)
def test_the_added_sound_is_the_triggered_clip_less_the_speech_and_the_same_over_any_clip(trigger, settings):
    own = trigger(**settings)
    whole, sound = own.apply(CLIPS[0]), own.added(CLIPS[0])
    speech = CLIPS[0].resampled(whole.sample_rate)
    np.testing.assert_allclose(speech.samples + sound.samples, whole.samples, atol=1e-6)
    assert own.is_added and own.added(CLIPS[1]).digest == sound.digest


def test_a_change_of_the_speech_is_no_added_sound(trigger, tmp_path):
    assert not trigger(kind="chain", steps=[{"kind": "sine"}, {"kind": "reverb"}]).is_added
    (tmp_path / "half.py").write_text("def half(samples, sample_rate):\n    return samples / 2\n")
    with pytest.raises(InputError, match="changes the speech itself"):
        trigger(python="half.py:half").added(CLIPS[0])
