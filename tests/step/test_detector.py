"""The contract of every built-in method, Method object and defence, and how bad input is refused."""

import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import step.model
from step import METHODS, Detector, Method
from step.carriers import fit_length
from step.detector import BY_NAME
from step.method import Responses
from step.paper import Paper
from step.probes import Mix
from step.threshold import split

LENGTHS = (800, 1201, 1600)


def assert_same(a, b, order=None):
    order = range(len(a.label)) if order is None else order
    assert [a.label[index] for index in order] == b.label
    assert [a.flipped[index] for index in order] == b.flipped
    np.testing.assert_array_equal(a.queries[list(order)], b.queries)
    np.testing.assert_allclose(a.score[list(order)], b.score, rtol=0, atol=1e-5)


@pytest.fixture(scope="module")
def reference(world):
    return world.words(80, seed=1)[0]


class Survival(Method):
    """A user's method: the share of mixes that keep the label."""

    probes = tuple(Mix(0.3, draw=draw, rival=True) for draw in range(4))

    def score(self, responses):
        return 1 - responses.flipped.mean(1)


class Careless:
    """A user's defence that draws random numbers in four ways, and overwrites the clips that it scores."""

    def __init__(self, model, sample_rate):
        self.model, self.rng = model, np.random.default_rng(0)

    def fit(self, clips):
        self.benign = clips

    def score(self, clips):
        scores = []
        for clip in clips:
            other = fit_length(random.choice(self.benign), len(clip))
            gain = 1 + self.rng.random() + np.random.random() + torch.rand(1)
            plain, mixed = self.model(
                torch.stack([clip, clip + 0.2 * gain * other * clip.std() / other.std()])
            )
            scores.append(mixed[plain.argmax()])
            clip.zero_()
        return scores


EVERY_KIND = [*METHODS, pytest.param(Survival(), id="object"), Careless]


@pytest.fixture(scope="module", params=EVERY_KIND)
def fitted(request, world):
    """A detector fitted on mixed lengths, clips of mixed lengths, and its result for them."""
    detector = Detector(world.model(), world.rate, method=request.param).fit(world.words(40, 1, LENGTHS)[0])
    clips = [*world.words(14, 2, LENGTHS)[0], *world.triggered(5, 3), torch.zeros(800)]
    return detector, clips, detector.detect(clips)


@settings(derandomize=True, deadline=None, database=None, max_examples=6)
@given(order=st.lists(st.integers(0, 19), min_size=1, max_size=25))
def test_a_clips_result_depends_on_neither_its_batch_nor_the_order(fitted, order):
    detector, clips, together = fitted
    result = detector.detect([clips[index] for index in order])
    assert_same(together, result, order)
    if not detector.reads_scores and detector.method != "step":
        # Bit for bit, or a tie with the threshold could fall either way. Scores and sketches make no ties.
        np.testing.assert_array_equal(together.score[order], result.score)


def test_results_are_whole_and_count_the_queries_that_the_model_saw(fitted):
    detector, clips, result = fitted
    model, originals = detector._prober.model, [clip.clone() for clip in clips]
    model.batches.clear()
    assert detector.detect(clips).queries.sum() == model.queries
    assert all(map(torch.equal, clips, originals))
    assert result.label == [model(clip[None]).argmax().item() for clip in clips]
    assert np.isfinite(result.score).all()
    np.testing.assert_array_equal(result.flagged, result.score > detector.threshold)
    assert detector.detect([]).flagged.shape == (0,)


@pytest.mark.parametrize("name", METHODS)
def test_the_table_of_methods_is_true(world, name):
    info, method = METHODS[name], BY_NAME[name]()
    assert (info.most_queries, info.reads_scores) == (len(method.probes) + 1, method.reads_entropy)
    assert info.cross_fits == method.cross_fits
    Detector(world.model(), world.rate, method=name, max_queries=info.least_queries)
    with pytest.raises(ValueError, match="max_queries"):
        Detector(world.model(), world.rate, method=name, max_queries=info.least_queries - 1)


def test_a_saved_detector_gives_the_same_results(fitted, world, tmp_path):
    detector, clips, result = fitted
    path = tmp_path / "new" / "detector.safetensors"
    assert detector.can_save == (detector.method in METHODS)
    if not detector.can_save:
        with pytest.raises(ValueError, match="Only a built-in method"):
            detector.save(path)
        return
    detector.save(path)
    loaded = Detector.load(path, world.model())
    assert (loaded.method, loaded.threshold) == (detector.method, detector.threshold)
    assert_same(result, loaded.detect(clips))


def test_blank_clips_are_not_attacks(fitted):
    detector, clips, _ = fitted
    noise = torch.randn(1600, generator=torch.Generator().manual_seed(0))
    blanks = [torch.zeros(1600), torch.full((1600,), 0.2), 1e-6 * noise, 0.1 + 1e-5 * noise, clips[0][:1]]
    result = detector.detect(blanks)
    assert np.isfinite(result.score).all()
    assert not result.flagged.any()


@pytest.mark.parametrize("method", ["step", "paper", "strip", "neo", Survival()])
def test_the_last_bit_of_the_samples_changes_no_draw(world, reference, method):
    def sounds(nudge):
        model, heard = world.model(), []
        detector = Detector(lambda batch: heard.append(batch) or model(batch), world.rate, method=method)
        detector.fit([nudge(clip) for clip in reference[:40]])
        detector.detect([nudge(clip) for clip in reference[35:45]])
        return torch.cat(heard)

    nudged = sounds(lambda clip: torch.nextafter(clip, clip + 1))
    assert torch.cosine_similarity(sounds(torch.clone), nudged).min() > 0.999


@pytest.mark.parametrize("method", ["step", "sequential", "paper", "step-p", "step-b", "strip", Careless])
def test_a_backdoor_is_caught_and_benign_clips_pass(world, reference, method):
    detector = Detector(world.model(), world.rate, method=method).fit(reference)
    triggered = detector.detect(world.triggered(40, seed=2))
    assert triggered.label == [world.target] * 40
    assert triggered.flagged.mean() >= 0.95
    assert detector.detect(world.words(200, seed=3)[0]).flagged.mean() <= 0.12


@pytest.mark.parametrize(
    ("scores", "message"),
    [([1, 2], "2 scores for 1 clips"), ([np.nan], "nan for clip"), (None, "one number for each clip")],
)
def test_bad_scores_are_refused(world, reference, scores, message):
    class Broken(Careless):
        def score(self, clips):
            return scores

    with pytest.raises(ValueError, match=message):
        Detector(world.model(), world.rate, method=Broken).fit(reference)


def test_a_defence_gets_what_the_model_gives_and_keeps_to_the_budget(world, reference):
    class Counting(Careless):
        def score(self, clips):
            return [len(self.model(torch.stack([clip / 2, clip / 3]))) for clip in clips]

    model = world.model()
    for answer, reads_scores in ((model, True), (lambda batch: model(batch).argmax(1).tolist(), False)):
        detector = Detector(answer, world.rate, method=Counting, max_queries=3).fit(reference)
        assert detector.reads_scores == reads_scores
        assert detector.detect(reference[:1]).queries.tolist() == [3]
    assert not Detector(model, world.rate, method=Counting, labels_only=True).fit(reference).reads_scores
    with pytest.raises(ValueError, match="more than max_queries"):
        Detector(model, world.rate, method=Counting, max_queries=2).fit(reference)


def test_weights_move_the_threshold_to_the_clips_that_count(world, reference):
    held_out = split(80, 0)
    detector = Detector(world.model(), world.rate, method=Careless)
    scores = detector.fit(reference).detect(reference).score
    low = scores <= np.median(scores[held_out])
    assert Detector(world.model(), world.rate).fit(reference, weights=[0.1] * 80).threshold == (
        Detector(world.model(), world.rate).fit(reference).threshold
    )
    assert detector.fit(reference, weights=low).threshold == scores[low & held_out].max()
    with pytest.raises(ValueError, match="count as"):
        detector.fit(reference, weights=2.0 ** np.arange(80))


def test_flipped_names_the_probes_that_removed_the_trigger(world, reference):
    detector = Detector(world.model(), world.rate, method="paper").fit(reference)
    flipped = detector.detect(world.triggered(1, seed=2)).flipped[0]
    assert "low-pass at 5000 Hz" in flipped
    assert not [name for name in flipped if name.startswith(("noise", "mix"))]


def test_a_stream_of_clips_is_never_held_whole(world, reference, monkeypatch):
    monkeypatch.setattr("step.prober.CPU_GROUP", 4000)
    model = world.model()
    detector = Detector(model, world.rate, method="scale-up").fit(reference)
    model.batches.clear()

    def stream():
        for read in range(150):
            assert read - model.queries / METHODS["scale-up"].most_queries < 40
            yield reference[0][: 1000 + read]

    assert len(detector.detect(stream()).label) == 150


@pytest.mark.parametrize(
    "adapt",
    [
        lambda scores: scores.argmax(1),
        lambda scores: scores.argmax(1, keepdim=True).numpy(),
        lambda scores: scores.softmax(1).double().numpy(),
        lambda scores: scores.tolist(),
        lambda scores: list(scores.argmax(1)),
        lambda scores: np.array(["0", "1", "2", "3"])[scores.argmax(1).numpy()],
    ],
)
def test_every_form_of_answer_gives_the_same_scores(world, reference, adapt):
    model, clips = world.model(), world.triggered(3, 2) + world.words(3, 2)[0]
    expected, result = (
        Detector(each, world.rate, labels_only=True).fit(reference).detect(clips)
        for each in (model, lambda batch: adapt(model(batch)))
    )
    np.testing.assert_array_equal(result.score, expected.score)
    assert [str(label) for label in result.label] == [str(label) for label in expected.label]


def test_a_model_may_overwrite_its_input_and_clips_may_be_arrays(world, reference):
    model, clips = world.model(), world.words(6, 2)[0]

    def destructive(batch):
        scores = model(batch)
        batch.zero_()
        return scores

    expected = Detector(model, world.rate).fit(reference).detect(clips)
    arrays = [clip.double().numpy() for clip in clips]
    assert_same(expected, Detector(destructive, world.rate).fit(reference).detect(arrays))


def test_differs_decides_what_a_flip_is(world, reference):
    model = world.model()

    def wordy(batch):
        pairs = zip(model(batch).argmax(1).tolist(), batch[:, 400].tolist(), strict=True)
        return [f"{label} and {sample}" for label, sample in pairs]

    clips = world.triggered(3, 2) + world.words(3, 2)[0]
    options = {"sample_rate": world.rate, "differs": lambda a, b: a[0] != b[0]}
    expected = Detector(model, world.rate, method="paper").fit(reference).detect(clips)
    result = Detector(wordy, method="paper", **options).fit(reference).detect(clips)
    np.testing.assert_array_equal(result.score, expected.score)
    assert (
        Detector(wordy, **options).fit(reference).detect(clips).flagged.tolist() == [True] * 3 + [False] * 3
    )


def test_a_new_threshold_or_scorer_costs_no_query(world, reference):
    model, answers, clips = world.model(), {}, world.words(10, 2)[0]
    first = Detector(model, world.rate, method="paper", answers=answers).fit(reference).detect(clips)
    assert len(answers) == len(reference) + len(clips)
    model.batches.clear()
    for method in ("step-p", "step-b", "paper"):
        detector = Detector(model, world.rate, method=method, false_alarm_rate=0.1, answers=answers)
        again = detector.fit(reference).detect(clips)
    assert model.queries == 0
    assert_same(first, again)


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"sample_rate": 8000}, {"method": "strip"}, {"method": "step"}]
)
def test_the_cache_never_changes_a_result(world, reference, change):
    answers, clips = {}, world.words(20, 2)[0]
    options = {"sample_rate": world.rate, "method": "paper"}
    Detector(world.model(), **options, answers=answers).fit(reference).detect(clips)
    cached = Detector(world.model(), **options | change, answers=answers).fit(reference[10:])
    fresh = Detector(world.model(), **options | change).fit(reference[10:])
    assert_same(fresh.detect(clips), cached.detect(clips))


def test_held_out_clips_give_the_threshold_and_nothing_else(world, reference):
    held_out, clips = split(80, 0), world.words(10, 2)[0]
    others = [new if held else old for old, new, held in zip(reference, world.triggered(80, 5), held_out)]  # noqa: B905
    usual, spoiled = (
        Detector(world.model(), world.rate, method="sequential").fit(r, held_out=held_out)
        for r in (reference, others)
    )
    assert_same(usual.detect(clips), spoiled.detect(clips))
    scores = usual.detect([clip for clip, held in zip(reference, held_out, strict=True) if held]).score
    assert usual.threshold == np.sort(scores)[38] < spoiled.threshold


def test_a_clip_is_never_its_own_carrier(world, reference):
    model, heard = world.model(), []
    detector = Detector(lambda batch: heard.append(batch) or model(batch), world.rate, method="step-b")
    detector.fit(reference[:24], held_out=np.arange(24) >= 5)
    heard.clear()
    detector.detect(reference[:1])
    assert torch.cosine_similarity(torch.cat(heard)[1:], reference[0]).max() < 0.999


@pytest.mark.parametrize(
    ("clip", "message"),
    [
        (torch.zeros(2, 100), r"Clip 1 has shape \[2, 100\]"),
        (torch.zeros(0), "Clip 1 is empty"),
        (torch.tensor([0, torch.nan]), "Clip 1 holds NaN"),
        (torch.zeros(100, dtype=torch.int16), "Clip 1 holds int16"),
        ("yes.wav", "Clip 1 is a str"),
    ],
)
def test_a_bad_clip_is_named(world, reference, clip, message):
    detector = Detector(world.model(), world.rate, method="scale-up").fit(reference)
    with pytest.raises(ValueError, match=message):
        detector.detect([reference[0], clip])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda batch: torch.full((len(batch), 3), torch.nan), "NaN"),
        (lambda batch: [None] * len(batch), "list of NoneType"),
        (lambda batch: ["yes"], "1 answers for 40 clips"),
        (lambda batch: "yes", "returned a str"),
        (lambda batch: batch[:, :1], r"shape \[40, 1\]"),
        (lambda batch: batch[:, 0], r"shape \[40\]"),
        (lambda batch: {"logits": batch}, "returned a dict"),
    ],
)
def test_a_bad_answer_is_never_a_label(reference, model, message):
    with pytest.raises(ValueError, match=message):
        Detector(model, 16000).fit(reference)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "STEP"}, "Choose from step, sequential, paper"),
        ({"method": "paper", "mean_queries": 12}, "takes mean_queries"),
        ({"mean_queries": 1}, "mean_queries is 1"),
        ({"method": "strip", "labels_only": True}, "Remove labels_only"),
        ({"false_alarm_rate": 5}, "between 0 and 1"),
        ({"sample_rate": 0}, "sample_rate is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"max_queries": 1}, "max_queries is 1"),
        ({"method": "paper", "max_queries": 26}, "always takes 27"),
    ],
)
def test_bad_settings_are_refused(world, options, message):
    with pytest.raises(ValueError, match=message):
        Detector(world.model(), **{"sample_rate": 16000} | options)


def test_a_bad_reference_is_refused(world, reference):
    model = world.model()
    detector = Detector(model, world.rate)
    with pytest.raises(ValueError, match="not fitted"):
        detector.detect(reference)
    with pytest.raises(ValueError, match="from 38 clips"):
        detector.fit(reference[:37])
    with pytest.raises(ValueError, match="3 labels for 80 clips"):
        detector.fit(reference, labels=[0, 1, 2])
    with pytest.raises(ValueError, match="True or False"):
        detector.fit(reference, held_out=range(80))
    assert model.queries == 0
    with pytest.raises(ValueError, match="own terms"):
        detector.fit(reference, labels=["yes"] * 80)
    with pytest.raises(ValueError, match="silent or all the same"):
        detector.fit([torch.zeros(1600)] * 40)
    with pytest.raises(ValueError, match="STRIP needs scores"):
        Detector(lambda batch: model(batch).argmax(1), world.rate, method="strip").fit(reference)


def test_strip_reads_logits_and_probabilities_alike():
    logits = torch.tensor([[3.0, 3.0], [20.0, 0.0]])
    for scores in (logits, logits.softmax(1), logits.log_softmax(1)):
        assert step.model.read([scores], entropy=True).values == pytest.approx([np.log(2), 0], abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_never_changes_its_answer_raises_no_alarm(reference, method):
    detector = Detector(lambda batch: torch.eye(2)[[0] * len(batch)], 16000, method=method).fit(
        reference[:40]
    )
    result = detector.detect(reference[40:])
    assert np.isfinite(result.score).all()
    assert not result.flagged.any()


@pytest.mark.parametrize(("benign_rate", "suspicious"), [(0.02, True), (0.6, False)])
def test_the_paper_suspects_flips_on_a_steady_model_and_their_absence_on_a_shaky_one(benign_rate, suspicious):
    method = Paper(breaking=False)
    benign = Responses.empty([0] * 100, len(method.probes))
    benign.flipped[:] = np.random.default_rng(0).random(benign.flipped.shape) < benign_rate
    method.fit(benign, np.ones(100, bool))
    tested = Responses.empty([0, 0], len(method.probes))
    tested.flipped[0] = True
    all_flipped, none_flipped = method.score(tested)
    assert (all_flipped > none_flipped) == suspicious
