"""The parts of SpeechBrain's recipe for commands."""

from collections import Counter

import numpy as np
import pytest
import torch
import torchaudio

from harness.lab.augment import SpeechBrainAugmenter
from harness.lab.features import SpeechBrainFbank
from harness.lab.recipe import Augment


@pytest.fixture(scope="module")
def augmenter():
    return SpeechBrainAugmenter(Augment(style="speechbrain"), 16000, 16000, 0, torch.device("cpu"))


@pytest.fixture
def clips():
    return 0.1 * torch.randn(500, 16000, generator=torch.Generator().manual_seed(0))


def test_the_features_are_mel_decibels_less_their_means(clips):
    features, clip = SpeechBrainFbank(16000), clips[:1] * (torch.arange(16000) < 9000)
    features.design()
    mels = torchaudio.transforms.MelSpectrogram(
        16000, 400, hop_length=160, n_mels=24, window_fn=torch.hamming_window, pad_mode="constant"
    )
    levels_db = torchaudio.transforms.AmplitudeToDB(top_db=80)(mels(clip)).mT
    torch.testing.assert_close(features(clip), levels_db - levels_db.mean(dim=1), atol=1e-2, rtol=0)


def test_a_fifth_of_the_clips_stay_as_they_are_and_a_fifth_get_gaps(augmenter, clips):
    before = clips.clone()
    heard = augmenter.waveforms(clips)
    assert torch.equal(clips, before)
    zeros = (heard == 0).sum(dim=1)
    kinds = Counter(zip((heard == clips).all(dim=1).tolist(), (zeros >= 1000).tolist(), strict=True))
    assert 70 < kinds[True, False] < 130 and 70 < kinds[False, True] < 130
    assert zeros.max() <= 5 * 2000


def test_noise_lies_0_to_15_db_below_the_speech(augmenter, clips):
    heard = augmenter._with_noise(clips)
    speech = clips * (heard * clips).sum(dim=1, keepdim=True) / clips.square().sum(dim=1, keepdim=True)
    snr_db = 20 * (speech.norm(dim=1) / (heard - speech).norm(dim=1)).log10()
    assert [snr_db.min(), snr_db.max()] == pytest.approx([0, 15], abs=0.5)


def test_notches_remove_up_to_three_tenths_of_the_spectrum(augmenter, clips):
    kept = [
        float(augmenter._with_notches(clip[None]).square().sum() / clip.square().sum()) for clip in clips[:50]
    ]
    assert 0.6 < min(kept) < 0.75 and 0.85 < max(kept) < 0.99
    assert np.mean(kept) == pytest.approx(0.79, abs=0.04)
