import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from step.threshold import MIN_FITTING, calibrate, effective_size, folds, min_held_out, min_reference, split

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(st.lists(st.integers(0, 6), min_size=21, max_size=90), st.sampled_from([0.05, 0.1, 0.3]))
def test_false_alarms_are_held_to_the_rate_with_ties(scores, rate):
    # Any one of exchangeable clips may be the new one, so leaving each out in turn gives the exact rate.
    alarms = [score > calibrate(np.delete(scores, index), rate) for index, score in enumerate(scores)]
    assert np.mean(alarms) <= rate


@pytest.mark.parametrize(("n", "rate", "rank"), [(19, 0.05, 19), (39, 0.05, 38), (99, 0.07, 93), (9, 0.7, 3)])
def test_the_threshold_is_no_stricter_than_it_must_be(n, rate, rank):
    assert calibrate(np.arange(n, 0, -1), rate) == rank


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.03, 0.05, 0.1])
def test_the_least_numbers_of_clips_are_exact(rate):
    assert split(min_reference(rate), 0).sum() == min_held_out(rate)
    assert calibrate(range(min_held_out(rate)), rate) == min_held_out(rate) - 1
    with pytest.raises(ValueError, match="held-out clips"):
        calibrate(range(min_held_out(rate) - 1), rate)


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 7])
@pytest.mark.parametrize("n", [19, 39, 60])
def test_equal_weights_change_nothing(n, weight):
    assert effective_size([weight] * n) == n
    assert calibrate(range(n), 0.05, [weight] * n) == calibrate(range(n), 0.05)


def test_weights_hold_the_rate_for_another_mix_of_labels():
    # A label that scores high is a fifth of the reference, and four fifths of the new clips.
    rng, is_high = np.random.default_rng(0), np.arange(100) < 20
    references, new = rng.normal(3 * is_high, size=(200, 100)), rng.normal(3 * (np.arange(5000) < 4000))

    def false_alarms(weights):
        return np.mean([new > calibrate(scores, 0.05, weights) for scores in references])

    assert false_alarms(np.where(is_high, 4, 0.25)) <= 0.05 < 0.15 < false_alarms(None)


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, float("nan")])
def test_a_rate_must_be_a_fraction(rate):
    with pytest.raises(ValueError, match="between 0 and 1"):
        min_held_out(rate)


@seeded
@given(st.lists(st.integers(0, 12), min_size=10, max_size=80), st.integers(0, 99))
def test_both_parts_are_large_enough_whatever_the_groups(groups, seed):
    held_out = split(len(groups), seed, groups)
    assert held_out.sum() >= len(groups) // 2
    assert (~held_out).sum() >= MIN_FITTING


def test_speakers_stay_on_one_side():
    speakers = np.array([f"speaker {index % 17}" for index in range(100)])
    held_out = split(100, 3, list(speakers))
    assert not set(speakers[held_out]) & set(speakers[~held_out])
    assert (held_out == split(100, 3, list(speakers))).all()
    assert (held_out != split(100, 4, list(speakers))).any()


def test_folds_keep_each_speaker_whole_and_are_about_equal():
    speakers = np.random.default_rng(0).permutation(np.repeat(np.arange(30), np.arange(30) % 6 + 1))
    dealt = folds(speakers.tolist())
    assert all(len(set(dealt[speakers == speaker])) == 1 for speaker in range(30))
    assert np.ptp(np.bincount(dealt)) <= 1
    assert len(set(folds(["one voice"] * 39 + ["another"]))) == 10
