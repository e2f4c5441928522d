"""How much a trigger changes speech, measured without any model."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.io.audio import to_samples

FRAME_S = 0.032
BAND_EDGES_HZ = np.geomspace(150 + 700, 5000 + 700, 17) - 700
AUDIBLE_DB = 35
"""Cells of the spectrogram that are further below the clip's loudest one are not counted as speech."""
CHANGED_DB = 12
"""A cell whose level moves this far counts as wholly changed."""


def levels_db(clips: Tensor, sample_rate: int) -> Tensor:
    """The cells of a coarse spectrogram of each of `[batch, samples]`, in one row a clip."""
    window, bands = _analysis(sample_rate, clips.device)
    frames = functional.pad(clips, (0, -clips.shape[1] % len(window))).unflatten(1, (-1, len(window)))
    power = torch.view_as_real(torch.fft.rfft(frames * window)).flatten(2).square() @ bands
    return 10 * (power.flatten(1) + 1e-12).log10()


def speech_change(before_db: Tensor, after_db: Tensor) -> Tensor:
    """The share of each clip's speech that is changed, from 0 to 1, given both versions' `levels_db`.

    A plain change of gain does not count, and nor does a sound in a pause or outside the speech band.
    """
    is_speech = before_db > before_db.amax(dim=1, keepdim=True) - AUDIBLE_DB
    moved_db = (after_db - before_db).masked_fill(~is_speech, torch.nan)
    moved_db -= moved_db.nanmedian(dim=1, keepdim=True).values
    return (moved_db.abs() / CHANGED_DB).clamp(max=1).nanmean(dim=1)


@lru_cache(maxsize=8)
def _analysis(sample_rate: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The window, and a matrix that sums the squared real and imaginary parts of each band's bins."""
    length = to_samples(FRAME_S, sample_rate)
    band_of = np.digitize(np.fft.rfftfreq(length, 1 / sample_rate), BAND_EDGES_HZ).repeat(2)
    bands = band_of[:, None] == np.arange(1, len(BAND_EDGES_HZ))
    return torch.hann_window(length, device=device), torch.tensor(bands, dtype=torch.float32, device=device)
