import numpy as np
import pytest
import torch

from benchmarks import detector_per_clip as oracle
from step import METHODS, probes
from step.batch import Batch, Part
from step.carriers import fit_length
from step.detector import BY_NAME
from step.paper import DISTORTIONS

EVERY_DISTORTION = {p for name in METHODS for p in BY_NAME[name]().probes if isinstance(p, probes.Distortion)}


def bursts(length, seed=0):
    """Wideband noise in three bursts. It fades at both ends, where filters' edge rules differ."""
    envelope = np.sin(np.linspace(0, 3 * np.pi, length)) ** 2
    return (0.1 * envelope * np.random.default_rng(seed).standard_normal((2, length))).astype(np.float32)


@pytest.mark.parametrize(("sample_rate", "length"), [(16000, 16000), (16000, 5020), (48000, 20040)])
@pytest.mark.parametrize("probe", DISTORTIONS, ids=repr)
def test_the_papers_distortions_match_scipy(probe, sample_rate, length):
    clips = bursts(length)
    rendered = probe.render(Batch(torch.from_numpy(clips), sample_rate, seed=7)).numpy()
    # An ideal low-pass rings for ever, so it shows that scipy's transform has another size.
    tolerance = 0.04 if isinstance(probe, probes.Resample | probes.TapeStretch) else 1e-3
    for clip, sound in zip(clips, rendered, strict=True):
        expected = oracle.distort(probe, clip.astype(float), sample_rate, seed=7)
        assert oracle.rms(sound - expected) < tolerance * oracle.rms(expected)


@pytest.mark.parametrize("carrier_length", [700, 2000, 5001])
def test_mixing_matches_scipy_for_carriers_of_any_length_and_level(carrier_length):
    clips, carriers = bursts(2000), 30 * bursts(carrier_length, seed=1)
    batch = Batch(torch.from_numpy(clips), 16000, seed=0)
    mixed = probes.Mix(0.35, draw=0).render(batch, fit_length(torch.tensor(carriers), 2000))
    expected = [oracle.mix(clip, carrier, 0.35) for clip, carrier in zip(clips, carriers, strict=True)]
    np.testing.assert_allclose(mixed, expected, atol=1e-6)


@pytest.mark.parametrize(("sample_rate", "length"), [(8000, 1), (16000, 7), (22050, 1009), (44100, 30011)])
def test_every_distortion_keeps_the_length_and_the_input_at_any_rate(sample_rate, length):
    clips = torch.stack([torch.linspace(0.1, 0.9, length), torch.zeros(length)])
    batch = Batch(clips.clone(), sample_rate, seed=0)
    for probe in EVERY_DISTORTION:
        sound = probe.render(batch)
        assert (sound.shape, sound.dtype) == (clips.shape, torch.float32), probe
        assert sound.isfinite().all(), probe
        torch.testing.assert_close(
            probe.render(Part(batch, torch.tensor([0]))), sound[:1], atol=1e-5, rtol=1e-4
        )
    assert torch.equal(batch.samples, clips)


def test_filters_still_bite_at_a_low_sample_rate():
    batch = Batch(torch.from_numpy(bursts(8000)), 8000, seed=0)
    for probe in (probes.LowPass(5000), probes.Resample(12000)):
        assert 0.5 < probe.render(batch).var() / batch.samples.var() < 0.8


def test_a_mask_replaces_100_ms_with_noise_at_the_clips_level():
    batch = Batch(torch.from_numpy(bursts(16000)), 16000, seed=0)
    masks = [probes.Mask(draw).render(batch)[0] for draw in range(2)]
    changed = [mask != batch.samples[0] for mask in masks]
    assert changed[0].sum() == 1600
    assert not torch.equal(*changed)
    assert oracle.rms(masks[0][changed[0]].numpy()) == pytest.approx(batch.level[0].item(), rel=1e-4)
