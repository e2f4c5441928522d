"""Changing pitch and tempo, for a batch of clips `[batch, samples]`.

A phase vocoder with identity phase locking (Laroche and Dolson, 1999) stretches the clip, and reading the
result faster or slower moves its pitch. torchaudio's vocoder has no phase locking, takes only a constant
ratio, and is not in the base install.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.io.audio import to_samples
from harness.triggers.base import Signal

HOP_S = 0.01
OVERLAP = 4
FORMANT_WIDTH_HZ = 400
"""A spectrum that is smoothed over this width shows the formants and not the harmonics."""
MAX_FORMANT_GAIN = 30


def vocode(clips: Tensor, sample_rate: int, ratios: Signal, tempo: float, keep_formants: bool) -> Tensor:
    """The clips at `tempo`, with their pitch multiplied by `ratios`, which has a value for each sample."""
    length, hop = clips.shape[1], to_samples(HOP_S, sample_rate)
    window = torch.hann_window(OVERLAP * hop, device=clips.device)
    positions = np.cumsum(ratios) - ratios[0]
    heard_at = np.interp(np.arange(0, positions[-1] + 2 * hop, hop), positions, np.arange(length))
    taken_from = length / 2 + (heard_at - length / 2) * tempo

    # Silence on both sides stands in for what a faster tempo asks for beyond the clip's ends.
    margin = OVERLAP * hop
    spectra = torch.stft(
        functional.pad(clips, (margin, margin)), len(window), hop, window=window, return_complex=True
    ).mT
    frames = np.clip(np.round((taken_from + margin) / hop), 0, spectra.shape[1] - 2)
    stretched = _stretched(spectra, torch.tensor(frames, dtype=torch.long, device=clips.device))

    bins = spectra.shape[2]
    moved_to = window.new_tensor(ratios[heard_at.astype(int), None]) * torch.arange(bins, device=clips.device)
    stretched *= moved_to < bins
    if keep_formants:
        stretched *= _formant_gains(stretched, moved_to)
    return read_at(torch.istft(stretched.mT, len(window), hop, window=window), positions)


def read_at(clips: Tensor, positions: Signal) -> Tensor:
    """Each clip at these fractional sample positions, by cubic interpolation. Outside the clip is silence."""
    padded = functional.pad(clips, (4, 4))
    whole = np.floor(positions)
    first = torch.tensor(np.clip(whole + 3, 0, clips.shape[1] + 4), dtype=torch.long, device=clips.device)
    x = clips.new_tensor(positions - whole)
    weights = (
        -x * (x - 1) * (x - 2) / 6,
        (x * x - 1) * (x - 2) / 2,
        -x * (x + 1) * (x - 2) / 2,
        x * (x * x - 1) / 6,
    )
    result = clips.new_zeros(len(clips), len(positions))
    for tap, weight in enumerate(weights):
        result.addcmul_(padded.gather(1, (first + tap).expand_as(result)), weight)
    return result


def _stretched(spectra: Tensor, frames: Tensor) -> Tensor:
    """These frames of `[batch, frames, bins]`, each turned in phase so that it continues the one before."""
    power = _power(spectra)
    phasors = spectra * (power + 1e-30).rsqrt()
    nearby = functional.max_pool1d(power, 5, stride=1, padding=2, return_indices=True)[1]
    peaks = nearby.gather(2, nearby)[:, frames[1:]]
    steps = phasors[:, frames[:-1] + 1] * phasors[:, frames[1:]].conj()
    # A silent bin has no phase, and must not erase the turn that has built up.
    steps = torch.where(_power(steps) > 0.999, steps, 1)
    turns = [torch.ones_like(spectra[:, 0])]
    for step, peak in zip(steps.unbind(1), peaks.unbind(1), strict=True):
        turns.append((turns[-1] * step).gather(1, peak))
    return spectra[:, frames] * torch.stack(turns, dim=1)


def _formant_gains(spectra: Tensor, moved_to: Tensor) -> Tensor:
    """Gains that give each bin the level that the spectral envelope has where the bin will be heard."""
    bins = torch.arange(spectra.shape[2], device=spectra.device)
    width = FORMANT_WIDTH_HZ * HOP_S * OVERLAP
    envelope = _power(spectra) @ (1 - (bins[:, None] - bins).abs() / width).clamp(min=0) + 1e-12
    wanted = envelope.gather(2, moved_to.round().long().clamp(max=len(bins) - 1).expand_as(envelope))
    return (wanted / envelope).sqrt().clamp(max=MAX_FORMANT_GAIN)


def _power(spectra: Tensor) -> Tensor:
    return spectra.real.square() + spectra.imag.square()
