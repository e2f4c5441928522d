"""The second opinion, from sketches of the reference clips."""

import numpy as np
import pytest
import torch

from benchmarks.detector_speed import DEMO, read_clips
from harness.io.clips import list_clips
from step.batch import Batch
from step.likeness import Likeness
from step.metrics import auroc
from step.sketch import sketch

RATE = 16000


@pytest.fixture(scope="module")
def words():
    labels = [clip.label for clip in list_clips(DEMO / "clips" / "reference")]
    return torch.stack(read_clips("reference", RATE)), np.unique(labels, return_inverse=True)[1]


def sketches(clips):
    return sketch(Batch(clips, RATE, 0))


def test_a_word_sounds_like_its_own_label_even_when_it_is_quieter_later_and_in_noise(words):
    clips, rows = words
    new = np.arange(len(rows)) % 3 == 0
    likeness = Likeness.of(sketches(clips[~new]), rows[~new], rows.max() + 2)
    noise = 2e-5 * torch.randn(RATE, generator=torch.Generator().manual_seed(0))
    ratios = likeness(sketches(0.1 * clips[new].roll(1000, 1) + noise))
    own = rows[new, None] == np.arange(ratios.shape[1])
    assert auroc(ratios[~own], ratios[own]) > 0.9


@pytest.mark.parametrize("kind", ["shuffled", "a label for each clip"])
def test_there_is_next_to_no_opinion_where_sound_does_not_tell_the_labels_apart(words, kind):
    clips, rows = words
    rows = np.random.default_rng(0).permutation(rows if kind == "shuffled" else len(rows))
    likeness = Likeness.of(sketches(clips), rows, rows.max() + 2)
    assert likeness.skill < 0.05
    assert likeness(sketches(clips.flip(1))).std() < 0.3


@pytest.mark.parametrize(("rate", "length"), [(8000, 1), (16000, 7), (48000, 30011)])
def test_any_clip_has_a_finite_sketch(rate, length):
    clips = torch.stack([torch.zeros(length), torch.ones(length), torch.linspace(-1, 1, length)])
    assert np.isfinite(sketch(Batch(clips, rate, 0))).all()
