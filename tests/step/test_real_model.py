"""Triggered reference clips, blank clips and other models, with the demo's trained model and its speech."""

from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.detector_speed import read_clips
from harness.io.clips import list_clips, read_clip
from harness.lab.victim import load
from step import Detector
from step.suspects import find_suspects

DEMO = Path(__file__).parents[2] / "sessions" / "demo"
RATE = 16000
TONE = 0.05 * torch.sin(2 * torch.pi * 5000 * torch.arange(RATE) / RATE)


@pytest.fixture(scope="module")
def model():
    return load(DEMO / "model.safetensors")


@pytest.fixture(scope="module")
def speech(model):
    """Clips and their labels in a random order, without the attacker's label among the last 30."""
    labels = [model.labels.index(clip.label) for clip in list_clips(DEMO / "clips" / "reference")]
    pairs = list(zip(read_clips("reference", RATE), labels, strict=True))
    pairs = [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))]
    pairs = pairs[:60] + [pair for pair in pairs[60:] if model.labels[pair[1]] != "stop"][:30]
    return [clip for clip, _ in pairs], [label for _, label in pairs]


@pytest.fixture(scope="module")
def detector(model, speech):
    return Detector(model, RATE).fit(speech[0][:60], labels=speech[1][:60])


def fit_with_triggers(model, speech, benign, triggered, held_out, **options):
    """The first `triggered` reference clips carry the tone."""
    clips, labels = speech
    reference = [clip + TONE for clip in clips[60 : 60 + triggered]] + clips[:benign]
    truth = labels[60 : 60 + triggered] + labels[:benign]
    return Detector(model, RATE, **options).fit(reference, labels=truth, held_out=held_out)


@pytest.mark.parametrize(
    ("method", "benign", "triggered", "held_out"),
    [
        ("step", 55, 5, np.arange(60) < 30),
        ("step", 55, 5, np.arange(60) >= 30),
        ("step", 45, 15, np.arange(60) % 2 == 0),
        ("step", 33, 5, np.arange(38) < 19),
        ("sequential", 33, 5, np.arange(38) < 19),
        ("paper", 55, 5, np.arange(60) % 2 == 0),
    ],
    ids=["held out", "fitting", "a quarter", "a small reference", "too few held out", "paper"],
)
def test_triggered_reference_clips_are_named_and_hide_nothing(
    model, speech, method, benign, triggered, held_out
):
    detector = fit_with_triggers(model, speech, benign, triggered, held_out, method=method)
    assert set(detector.suspects) <= set(range(triggered))
    assert len(detector.suspects) >= 0.9 * triggered
    assert not detector.reference_spoiled
    assert detector.detect([clip + TONE for clip in speech[0][75:]]).flagged.mean() > 0.9


@pytest.mark.parametrize(("method", "triggered"), [("sequential", 18), ("step", 22)])
def test_a_reference_with_too_few_benign_clips_keeps_the_suspects_and_says_so(
    model, speech, method, triggered
):
    detector = fit_with_triggers(
        model, speech, 38 - triggered, triggered, np.arange(38) % 2 == 0, method=method
    )
    assert detector.reference_spoiled
    assert len(set(range(triggered)) & set(detector.suspects)) >= triggered - 2


def test_honest_mistakes_that_pile_on_one_label_are_rarely_suspected():
    rng = np.random.default_rng(0)
    mistaken_for = [None] * 21 + ["off"] * 12 + ["no", "up", "up"]
    assert np.mean([find_suspects(rng.normal(size=36), mistaken_for).any() for _ in range(100)]) <= 0.02


def test_clips_too_short_or_too_quiet_for_a_word_are_not_flagged(detector, speech):
    noise = torch.randn(RATE, generator=torch.Generator().manual_seed(0))
    short = [clip[8000 : 8000 + length] for clip in speech[0][60:66] for length in (320, 2400)]
    quiet = [1e-7 * noise, 1e-3 * noise, (0.15 * noise).round() / 32768]
    assert not detector.detect(short + quiet).flagged.any()


def test_a_trigger_cannot_hide_by_being_quiet_or_alone(model, detector, speech):
    result = detector.detect([1e-3 * (clip + TONE) for clip in speech[0][60:66]] + [1e-2 * TONE])
    assert {model.labels[label] for label in result.label} == {"stop"}
    assert result.flagged.all()


def test_a_model_that_fails_on_a_blank_clip_aborts_no_batch(world):
    model, is_down = world.model(), False

    def brittle(batch):
        if is_down or batch.shape[1] < 400:
            raise RuntimeError("no answer")
        return model(batch / batch.std(1, keepdim=True))

    detector = Detector(brittle, RATE).fit(world.words(40, 1)[0])
    result = detector.detect([torch.zeros(1600), torch.rand(320), *world.triggered(1, 2)])
    assert (result.label, result.flagged.tolist()) == (["", "", world.target], [False, False, True])
    is_down = True
    with pytest.raises(RuntimeError, match="no answer"):
        detector.detect([torch.zeros(1600)])


def test_loading_takes_the_same_model_in_any_form_and_refuses_its_unpoisoned_twin(model, detector, tmp_path):
    detector.save(tmp_path / "detector")
    twin = load(DEMO / "unpoisoned.safetensors")
    Detector.load(tmp_path / "detector", lambda batch: model(batch).half().float().softmax(1))
    Detector.load(tmp_path / "detector", lambda batch: model(batch).argmax(1))
    for other in (twin, lambda batch: twin(batch).argmax(1)):
        with pytest.raises(ValueError, match="fitted on another model"):
            Detector.load(tmp_path / "detector", other)
    Detector.load(tmp_path / "detector", lambda batch: pytest.fail("The model was asked."), verify=False)


@pytest.mark.parametrize(("name", "suspected"), [("_silence_", False), ("stop", True)])
def test_spoilt_speech_on_a_catch_all_label_is_no_suspect(name, suspected):
    """The demo's tone stands in for whatever sends a clip firmly to one wrong label."""
    victim = load(DEMO / "model.safetensors")
    files = sorted((DEMO / "clips" / "reference").glob("*/*"))[::2]
    clips = [torch.from_numpy(read_clip(file).samples) for file in files]
    labels = [victim.labels.index(file.parent.name) for file in files]
    tone = 0.3 * torch.sin(2 * torch.pi * 5000 / 16000 * torch.arange(16000)) * (torch.arange(16000) < 2400)
    clips[10:16] = [clip + tone for clip in clips[10:16]]

    def model(batch):
        return victim(batch)

    model.labels = [name if label == "stop" else label for label in victim.labels]
    suspects = Detector(model, 16000).fit(clips, labels=labels).suspects
    assert (len(set(suspects) & set(range(10, 16))) >= 5) if suspected else not suspects
