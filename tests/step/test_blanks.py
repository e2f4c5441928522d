import pytest
import torch

from step.blanks import is_blank
from step.clips import check_clip

RATE = 16000
NOISE = torch.randn(RATE, generator=torch.Generator().manual_seed(0))


def tone(frequency_hz):
    return torch.sin(2 * torch.pi * frequency_hz / RATE * torch.arange(RATE))


@pytest.mark.parametrize("frequency_hz", [1750, 4426.3, 7400])
def test_a_faint_tone_like_the_cluster_attacks_is_not_blank(frequency_hz):
    clip = check_clip(1.4e-3 * tone(frequency_hz) + 3e-4 * NOISE + 0.1, 0)
    assert not is_blank(clip, RATE, RATE)


@pytest.mark.parametrize(
    "samples",
    [1e-3 * tone(50), 1e-3 * tone(120), 1e-3 * NOISE + 3e-4 * tone(4000), torch.zeros(RATE)],
    ids=["hum", "buzz", "whine under noise", "silence"],
)
def test_the_faint_sounds_of_an_empty_room_are_blank(samples):
    assert is_blank(check_clip(samples, 0), RATE, RATE)
