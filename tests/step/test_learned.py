"""What is particular to the default method: reading scores, budgets, and a threshold from all clips."""

from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.detector_speed import read_clips
from benchmarks.detector_training import Trainable, side_by_side
from harness.lab.victim import load
from step import METHODS, Detector, metrics
from step.learned import MOST_RELIEF, PROBES, STAGES
from step.network import Network
from step.threshold import calibrate, plausible_range

RATE = 16000
TONE = 0.01 * torch.sin(2 * torch.pi * 5000 * torch.arange(RATE) / RATE)


@pytest.fixture(scope="module")
def model():
    """The demo's model. It remembers its scores, since every test here asks about the same sounds."""
    victim, known = load(Path(__file__).parents[2] / "sessions" / "demo" / "model.safetensors"), {}

    def remembering(batch):
        keys = [row[::50].numpy().tobytes() for row in batch]
        if new := [index for index, key in enumerate(keys) if key not in known]:
            known.update(zip((keys[index] for index in new), victim(batch[new]), strict=True))
        return torch.stack([known[key] for key in keys])

    return remembering


@pytest.fixture(scope="module")
def speech():
    """A reference, and clips to test of which the last ten have a faint trigger."""
    clips = read_clips("reference", RATE)
    clips = [clips[index] for index in np.random.default_rng(0).permutation(len(clips))]
    return clips[:40], clips[40:60] + [clip + TONE for clip in clips[60:70]]


def tried(model, speech, **options):
    detector = Detector(model, RATE, **options).fit(speech[0])
    return detector, detector.detect(speech[1])


@pytest.fixture(scope="module")
def from_labels(model, speech):
    return tried(lambda batch: model(batch).argmax(1), speech)[1]


@pytest.fixture(scope="module")
def from_scores(model, speech):
    return tried(model, speech)


def winner(scores):
    return torch.nn.functional.one_hot(scores.argmax(1), scores.shape[1]).float()


def test_logits_and_probabilities_are_read_alike(model, speech, from_labels, from_scores):
    detector, result = from_scores
    assert detector.reads_scores
    assert np.abs(result.score - from_labels.score).mean() > 0.1
    assert tried(lambda batch: (3 * model(batch)).softmax(1), speech)[1].score == pytest.approx(
        result.score, abs=1e-3
    )


def test_labels_only_hides_scores_even_if_the_cache_has_them(model, speech, from_labels):
    answers = {}
    tried(model, speech, answers=answers)
    detector, result = tried(model, speech, answers=answers, labels_only=True)
    assert not detector.reads_scores
    np.testing.assert_array_equal(result.score, from_labels.score)


@pytest.mark.parametrize(
    "spoil",
    [
        winner,
        lambda scores: 0.02 + 0.7 * winner(scores),
        lambda scores: scores.softmax(1).round(decimals=2) + 1e-6 * winner(scores),
        lambda scores: (100 * scores).softmax(1),
        lambda scores: (10 * scores).tanh() + 1e-6 * winner(scores),
        lambda scores: (1e4 * scores).sin() + 2.1 * winner(scores),
        lambda scores: winner(scores) * (1 + torch.arange(scores.shape[1])),
    ],
    ids=["one-hot", "constant", "rounded", "saturated", "squashed", "random", "by label"],
)
def test_rounded_saturated_or_made_up_scores_do_no_worse_than_labels(model, speech, from_labels, spoil):
    detector, result = tried(lambda batch: spoil(model(batch)), speech)
    if detector.reads_scores:
        assert metrics.auroc(*np.split(result.score, [20])) >= metrics.auroc(
            *np.split(from_labels.score, [20])
        )
        assert result.flagged[20:].sum() >= from_labels.flagged[20:].sum()
    else:
        np.testing.assert_array_equal(result.score, from_labels.score)


@pytest.mark.parametrize("lie", [lambda scores: scores.argmax(1), winner, lambda scores: scores / 50])
def test_scores_that_turn_false_after_fitting_cannot_hide_a_trigger(model, speech, lie):
    answer = [torch.clone]
    detector, honest = tried(lambda batch: answer[0](model(batch)), speech, mean_queries=41)
    labels = tried(model, speech, mean_queries=41, labels_only=True)[1]
    answer[0] = lie
    result = detector.detect(speech[1])
    # The label's excess differs a little between the two detectors.
    assert (result.score >= labels.score - MOST_RELIEF - 1).all()
    assert result.flagged[20:].sum() >= honest.flagged[20:].sum() - 1 >= 7


@pytest.mark.parametrize("budget", [2, 5, 12, None])
def test_benign_clips_keep_to_the_budget_and_to_the_false_alarm_rate(world, budget):
    detector = Detector(world.model(), world.rate, mean_queries=budget).fit(world.words(200, 1)[0])
    benign, budget = detector.detect(world.words(400, 2)[0]), budget or METHODS["step"].usual_queries
    assert 0.7 * budget <= benign.queries.mean() <= budget
    assert benign.flagged.mean() <= 0.09
    assert budget < 12 or detector.detect(world.triggered(20, 3)).flagged.all()


@pytest.mark.parametrize("cap", [2, 6, 20, 100])
def test_max_queries_caps_detection(world, cap):
    detector = Detector(world.model(), world.rate, max_queries=cap).fit(world.words(80, 1)[0])
    result = detector.detect(world.triggered(20, seed=3))
    assert result.queries.max() == min(cap, METHODS["step"].most_queries)
    assert cap < 6 or result.flagged.mean() >= 0.9


def test_false_alarms_hold_on_average_with_the_smallest_reference(world):
    model, answers, clips = world.model(), {}, world.words(100, 99)[0]
    detectors = (
        Detector(model, world.rate, answers=answers).fit(world.words(39, seed)[0]) for seed in range(12)
    )
    assert 0.01 <= np.mean([detector.detect(clips).flagged for detector in detectors]) <= 0.075


def test_the_cache_does_not_grow_with_the_classes(world):
    model, reference, answers = world.model(), world.words(40, 1)[0], {}

    def wide(batch):
        return torch.nn.functional.pad(model(batch), (0, 247), value=-1)

    threshold = Detector(wide, world.rate, answers=answers).fit(reference).threshold
    assert max(map(len, answers.values())) < 50 * len(PROBES)
    model.batches.clear()
    assert Detector(wide, world.rate, answers=answers).fit(reference).threshold == threshold
    assert model.queries == 0


def test_the_shipped_network_computes_the_mean_of_what_was_trained():
    torch.manual_seed(0)
    trained, clues = [Trainable(5).eval() for _ in range(2)], torch.randn(4, 5, len(PROBES))
    for weights in torch.nn.ModuleList(trained).parameters():
        weights.data.normal_(0, 0.3)
    arrays = side_by_side([each.arrays() for each in trained])
    network = Network(**{key: value.detach().numpy() for key, value in arrays.items()})
    expected = torch.stack([each(clues) for each in trained]).mean(0).detach().numpy()
    for stage, count in enumerate(STAGES[1:]):
        assert network(clues[:, :, :count].numpy()) == pytest.approx(expected[:, stage], abs=1e-4)


@pytest.mark.parametrize("size", [19, 40, 200])
def test_widened_intervals_cover_the_luck_of_the_threshold(size):
    rng, thresholds, plain, wide = np.random.default_rng(0), [], [], []
    for _ in range(200):
        benign, triggered = rng.normal(size=size), rng.normal(2, size=300)
        thresholds.append(calibrate(benign, 0.05))
        plain.append(metrics.rate((triggered > thresholds[-1]).sum(), 300))
        ends = plausible_range(benign, 0.05, np.ones(size))
        wide.append(metrics.widened(plain[-1], [(triggered > end).sum() for end in ends]))
    usual = np.mean([each.rate for each in plain])
    assert np.mean([each.low <= usual <= each.high for each in plain]) < 0.8
    assert np.mean([each.low <= usual <= each.high for each in wide]) >= 0.92


def test_a_speaker_who_repeats_each_word_does_not_lower_the_threshold_for_strangers(model):
    """Here each "speaker" is one recording, said three times over with other noise."""
    clips = read_clips("reference", RATE)[::4]
    noise = 1e-3 * torch.randn(3, len(clips), RATE, generator=torch.Generator().manual_seed(0))
    reference, speakers = list((torch.stack(clips) + noise).flatten(0, 1)), list(range(len(clips))) * 3
    told, untold = (
        Detector(model, RATE, max_queries=4).fit(reference, speakers=each) for each in (speakers, None)
    )
    strangers = read_clips("test", RATE)
    assert told.detect(strangers).flagged.mean() <= 0.12 < untold.detect(strangers).flagged.mean()
