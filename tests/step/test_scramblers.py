"""Each scrambler does to a plain signal what its name says."""

import numpy as np
import pytest
import torch

from step import scramblers
from step.batch import Batch

RATE = 16000
TIME_S = torch.arange(RATE) / RATE


def tone(frequency_hz):
    return torch.sin(2 * torch.pi * frequency_hz * TIME_S)


def rendered(probe, clip, *carrier):
    return probe.render(Batch(clip[None], RATE, seed=0), *(c[None] for c in carrier))[0]


def level_db(sound, frequency_hz):
    return 20 * np.log10(torch.fft.rfft(sound).abs()[frequency_hz].item())


@pytest.mark.parametrize("by_hz", [-350, 120])
def test_a_shift_moves_every_partial_by_the_same_amount(by_hz):
    spectrum = torch.fft.rfft(rendered(scramblers.Shift(by_hz), tone(1000) + tone(3000))).abs()
    assert sorted(spectrum.topk(2).indices.tolist()) == pytest.approx([1000 + by_hz, 3000 + by_hz], abs=1)


def test_hollowing_mutes_the_loud_part_and_leaves_the_rest():
    clip = tone(440) * torch.where((TIME_S > 0.4) & (TIME_S < 0.6), 1, 0.01 + 0.01 * TIME_S)
    sound = rendered(scramblers.MuteLoudest(0.3), clip)
    assert sound[6400:9600].abs().max() < 1e-4
    torch.testing.assert_close(sound[:5000], clip[:5000], atol=1e-5, rtol=0)


def test_whitening_leaves_three_tenths_of_a_difference_in_level():
    sound = rendered(scramblers.Whiten(), tone(500) + 0.1 * tone(3000))
    assert level_db(sound, 500) - level_db(sound, 3000) == pytest.approx(6, abs=1)


@pytest.mark.parametrize("factor", [0.2, 2])
def test_contrast_scales_differences_in_level(factor):
    sound = rendered(scramblers.Contrast(factor), tone(500) + 0.1 * tone(3000))
    assert level_db(sound, 500) - level_db(sound, 3000) == pytest.approx(20 * factor, abs=1.5)


def test_vocoding_keeps_the_clips_partials_and_takes_the_carriers_balance():
    clip, carrier = tone(500) + 0.1 * tone(3000), 0.1 * tone(600) + tone(3100)
    sound = rendered(scramblers.Vocode(draw=0), clip, carrier)
    assert level_db(sound, 3000) - level_db(sound, 500) == pytest.approx(20, abs=2)
    assert level_db(sound, 3100) < level_db(sound, 3000) - 30


def test_shuffling_keeps_the_sounds_and_loses_their_order():
    sound = rendered(scramblers.Shuffle(0.02), torch.where(TIME_S < 0.5, tone(500), tone(3000)))
    for half in sound.chunk(2):
        assert abs(level_db(half, 250) - level_db(half, 1500)) < 10


def test_probes_of_time_alone_move_samples():
    ramp = torch.arange(9.0)
    assert rendered(scramblers.Backwards(scramblers.Loop()), ramp).tolist() == [5, 4, 3] * 3
    click = torch.eye(10)[9]
    assert rendered(scramblers.SelfOverlap(), click).nonzero().flatten().tolist() == [3, 6, 9]
