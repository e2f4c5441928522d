"""How clips of any lengths reach the model: whole themselves, and with their probes in full batches."""

from pathlib import Path

import numpy as np
import pytest
import torch

from step import Detector
from step.clips import check_clip
from step.ladder import Ladder, shortened
from step.pace import CPU_SIZES, Pace

RATE = 16000


def all_different(world, count, seed):
    lengths = np.random.default_rng(seed).choice(np.arange(9000, 14000), count, replace=False)
    return [
        clip[:length] for clip, length in zip(world.words(count, seed, (14000,))[0], lengths, strict=True)
    ]


def test_clips_of_different_lengths_are_heard_whole_and_their_probes_share_calls(world):
    model, heard = world.model(), []
    detector = Detector(lambda batch: heard.append(batch) or model(batch), RATE)
    detector.fit(all_different(world, 40, seed=1))
    clips = all_different(world, 60, seed=2)
    heard.clear()
    together = detector.detect(clips)
    assert sum(map(len, heard)) == together.queries.sum()
    assert len(heard) < 1.7 * len(clips)
    for clip in clips:
        assert any(batch.shape[1] == len(clip) and (batch == clip).all(1).any() for batch in heard)
    alone = [detector.detect([clip]).score[0] for clip in clips[:5]]
    assert alone == pytest.approx(together.score[:5], abs=1e-4)


@pytest.mark.parametrize("method", ["paper", "scale-up", "format 1"])
def test_published_methods_and_format_1_detectors_keep_each_clips_length(world, method):
    model = world.model()
    if method == "format 1":
        detector = Detector.load(Path(__file__).parent / "fixtures" / "format-1-step.safetensors", model)
    else:
        detector = Detector(model, RATE, method=method).fit(world.words(40, 1)[0])
    model.batches.clear()
    detector.detect(world.words(1, 2, (12345,))[0])
    assert {length for _, length in model.batches} == {12345}


def test_a_model_of_one_fixed_input_size_gets_no_other(world):
    model = world.model()
    Detector(model, RATE).fit(world.words(40, 1, (8191,))[0]).detect(world.words(3, 2, (8191,))[0])
    assert {length for _, length in model.batches} == {8191}


def test_the_ladder_has_few_rungs_and_cuts_little():
    lengths = np.geomspace(RATE, 32 * RATE, 300).astype(int)
    rungs = np.array([Ladder(RATE, 1).rung(check_clip(np.zeros(length), 0)) for length in lengths])
    assert len(set(rungs)) <= 8 * 5 + 1
    assert 0.875 < (rungs / lengths).min() <= (rungs / lengths).max() <= 1


@pytest.mark.parametrize("length", [15999, 15360, 15001, 14080])
def test_shortening_drops_pauses_and_keeps_a_faint_trigger_at_either_end(length):
    clip = np.random.default_rng(0).normal(0, 1e-4, 16123).astype(np.float32)
    clip[:500], clip[6000:12000], clip[-500:] = 0.003, 0.1, -0.003
    cut = shortened(clip, length, RATE)
    assert len(cut) == length
    np.testing.assert_array_equal(cut[abs(cut) > 0.002], clip[abs(clip) > 0.002])


@pytest.mark.parametrize("method", ["step", "paper"])
def test_batches_are_full(world, method, monkeypatch):
    monkeypatch.setattr("step.pace.CPU_SIZES", (16 * 1600, 16 * 1600))
    model = world.model()
    detector = Detector(model, RATE, method=method).fit(world.words(80, 1)[0])
    model.batches.clear()
    result = detector.detect(world.words(120, 2, (800, 1600))[0])
    assert model.queries == result.queries.sum()
    fill = [rows * length / (16 * 1600) for rows, length in model.batches]
    assert max(fill) == 1
    assert np.mean(fill) > 0.95


@pytest.mark.parametrize(
    ("seconds", "best"),
    [
        (lambda rows: 1e-3 + 1e-6 * rows, 256),
        (lambda rows: 1e-4 * rows * (1.5 if rows > 64 else 1), 64),
        (lambda rows: 1e-4 * rows * (1.5 if rows > 32 else 1), 32),
        (lambda rows: 0.02 * rows, 64),
    ],
    ids=["fixed cost", "outgrows the cache", "outgrows it at once", "large model"],
)
def test_the_batch_grows_for_as_long_as_it_pays(seconds, best, monkeypatch):
    sizes = []
    monkeypatch.setattr("step.pace.time.perf_counter", lambda: sum(map(seconds, sizes)))
    pace = Pace(lambda batch: sizes.append(len(batch)) or ["yes"] * len(batch), torch.device("cpu"))
    outputs = pace.outputs([torch.zeros(1, CPU_SIZES[0] // 32).expand(100, -1)] * 20)
    assert sum(map(len, outputs)) == sum(sizes) == 2000
    assert sizes[-2] == best


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), MemoryError(), RuntimeError("MPS backend out of memory")]
)
def test_a_batch_is_halved_when_memory_runs_out_and_no_answer_changes(world, error):
    model, reference, clips = world.model(), world.words(40, 1)[0], world.words(30, 2)[0]

    def small(most):
        def call(batch):
            if len(batch) > most:
                batch.zero_()
                raise OSError("The model failed") from error
            return model(batch)

        return call

    expected = Detector(model, RATE).fit(reference).detect(clips)
    result = Detector(small(11), RATE).fit(reference).detect(clips)
    assert result.score == pytest.approx(expected.score, abs=1e-4)
    with pytest.raises(OSError, match="The model failed"):
        Detector(small(0), RATE).fit(reference)


def test_a_model_may_reuse_its_output_buffer(world, monkeypatch):
    monkeypatch.setattr("step.pace.CPU_SIZES", (16 * 1600, 16 * 1600))
    model, buffer, reference = world.model(), torch.empty(16, 4), world.words(40, 1)[0]
    reusing = Detector(lambda batch: buffer[: len(batch)].copy_(model(batch)), RATE).fit(reference)
    assert reusing.threshold == Detector(model, RATE).fit(reference).threshold
