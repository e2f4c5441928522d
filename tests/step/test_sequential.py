"""What is particular to the method `sequential`: stopping early, and evidence that depends on the label."""

from dataclasses import replace

import numpy as np
import pytest

from step import METHODS, Detector
from step.method import Responses
from step.probes import Mix
from step.scramblers import Vocode
from step.sequential import FAMILY_OF, PROBES, Family, Sequential


def responses(labels, flipped, answer="other"):
    empty = Responses.empty(list(labels), len(PROBES), [labels[0], answer])
    return replace(empty, asked=np.ones_like(flipped), flipped=flipped, answers=flipped.astype(int))


def flips(clips, rate, seed=0):
    return np.random.default_rng(seed).random((clips, len(PROBES))) < rate


def fitted(*parts, right=None):
    method, benign = Sequential(), Responses.joined(list(parts))
    method.fit(benign, np.ones(len(benign.labels), bool) if right is None else right)
    return method


def unshaken(method, *labels):
    """The scores of clips that keep these labels under every probe."""
    return method.score(responses(labels, flips(len(labels), 0)))


@pytest.fixture(scope="module")
def reference(world):
    return world.words(300, seed=1)[0]


def test_benign_clips_stop_early_and_false_alarms_are_still_held(world, reference):
    detector = Detector(world.model(), world.rate, method="sequential").fit(reference)
    benign = detector.detect(world.words(600, seed=2)[0])
    assert benign.queries.min() == 7
    assert benign.queries.mean() <= METHODS["sequential"].usual_queries + 1
    assert benign.flagged.mean() <= 0.09
    assert (
        np.median(detector.detect(world.triggered(20, seed=3)).queries) == METHODS["sequential"].most_queries
    )


@pytest.mark.parametrize("cap", [2, 6, 8, 20, 100])
def test_max_queries_caps_fitting_and_detection(world, reference, cap):
    model = world.model()
    detector = Detector(model, world.rate, method="sequential", max_queries=cap).fit(reference[:80])
    assert model.queries <= 80 * cap
    result = detector.detect(world.triggered(20, seed=3))
    assert result.queries.max() == min(cap, METHODS["sequential"].most_queries)
    assert cap < 6 or result.flagged.mean() >= 0.9


def test_a_label_that_never_flips_when_benign_is_not_suspicious_for_it():
    method = fitted(responses(["word"] * 30, flips(30, 0.7)), responses(["silence"] * 10, flips(10, 0)))
    silence, word = unshaken(method, "silence", "word")
    assert silence < 0 < word


def test_keeping_a_label_that_the_probes_pull_towards_says_little():
    method = fitted(responses(["word"] * 30, flips(30, 0.8), answer="sink"))
    sink, unseen = unshaken(method, "sink", "unseen")
    assert sink < unseen / 5


def test_a_reference_that_the_room_triggers_does_not_teach_that_triggers_are_normal():
    honest, fired = responses(["stop"] * 10, flips(10, 0.7)), responses(["stop"] * 20, flips(20, 0))
    trusting, told = fitted(honest, fired), fitted(honest, fired, right=np.arange(30) < 10)
    assert unshaken(trusting, "stop") < unshaken(told, "stop") / 5


def test_every_clip_meets_a_mix_first_even_where_mixing_tells_least():
    flipped = flips(40, 0.95)
    mixes = np.array([isinstance(probe, Mix) for probe in PROBES])
    flipped[:, mixes] = flips(40, 0.4)[:, mixes]
    method = fitted(responses(["word"] * 40, flipped))
    assert method.wanted(Responses.empty(["word"], len(PROBES)))[0, mixes].sum() == 1


def test_a_brittle_tone_is_caught_by_dying_where_benign_labels_hold():
    families = np.array([FAMILY_OF[probe] for probe in PROBES])
    benign = flips(80, 0.02)
    erasing = np.array([isinstance(probe, Mix | Vocode) for probe in PROBES])
    benign[:, erasing] = flips(80, 0.9)[:, erasing]
    method = fitted(responses(["stop"] * 80, benign))
    tone = Responses.empty(["stop"], len(PROBES))
    while (wanted := method.wanted(tone)).any():
        tone.asked[wanted] = True
        tone.flipped[wanted & (erasing | (families == Family.RETUNES))] = True
    assert tone.asked.all()
    assert method.score(tone) > method.score(responses(["stop"] * 80, benign)).max()
