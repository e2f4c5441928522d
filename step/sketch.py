"""A coarse outline of a clip's sound: how its spectrum moves from the start of the speech to its end."""

from functools import lru_cache

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor

from step.batch import FRAME_S, Batch
from step.method import Floats

BANDS, CEPSTRA, MOMENTS = 24, 14, 7
LOWEST_HZ, HIGHEST_HZ = 100, 7000
# The moments reach this many standard deviations of the energy's time to each side of its middle.
REACH = 2.7
# That deviation is drawn towards the one of a typical word, since a room or a noise distorts it.
TYPICAL_S = 0.1
# Twice the level of the quietest fifth of the frames counts as background, and is taken off.
BACKGROUND_SHARE, BACKGROUND_GAIN = 0.2, 2
FLOOR = 5e-4


def sketch(batch: Batch) -> Floats:
    """[clips, features]: mel cepstra at a few moments. Level, timing and steady noise matter little."""
    bands, cosines = _matrices(2 * batch.hop, batch.sample_rate, batch.device)
    power = batch.power @ bands
    frames = power.shape[1]
    background = power.kthvalue(1 + int(BACKGROUND_SHARE * frames), dim=1, keepdim=True).values
    power = power.sub_(background, alpha=BACKGROUND_GAIN).clamp_min_(1e-20)
    power /= power.mean((1, 2), keepdim=True)

    time_s, share = torch.arange(frames, device=batch.device) * (FRAME_S / 2), power.mean(2) / frames
    offset_s = time_s - (share * time_s).sum(1, keepdim=True)
    spread_s = ((share * offset_s.square()).sum(1, keepdim=True).sqrt() * TYPICAL_S).sqrt() + 1e-3
    moments = torch.linspace(-REACH, REACH, MOMENTS, device=batch.device)[:, None]
    distance = ((offset_s / spread_s)[:, None] - moments) / (1.2 * REACH / (MOMENTS - 1))
    weights = (-distance.square() / 2).softmax(2)
    return (weights @ power.add_(FLOOR).log_() @ cosines).flatten(1).cpu().numpy().astype(float)


@lru_cache(maxsize=8)
def _matrices(frame: int, sample_rate: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """From a power spectrum to mel bands, tilted so that consonants count, and from those to cepstra."""
    edges = np.geomspace(700 + LOWEST_HZ, 700 + min(HIGHEST_HZ, sample_rate / 2), BANDS + 2)
    bins = 700 + np.fft.rfftfreq(frame, 1 / sample_rate)
    bands = np.stack([np.interp(bins, edges[at : at + 3], [0, edges[at], 0]) for at in range(BANDS)], axis=1)
    cosines = dct(np.eye(BANDS), norm="ortho")[:, :CEPSTRA]
    return torch.tensor(bands / edges[0]).float().to(device), torch.tensor(cosines).float().to(device)
