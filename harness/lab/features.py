"""The victims' front ends, from waveforms `[batch, samples]` to features `[batch, frames, bands]`."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.errors import import_extra
from harness.io.audio import to_samples

WINDOW_S = 0.032
SPEECH_TOP_HZ = 7800


class LogMel(nn.Module):
    """Log mel spectra that are the same for the same speech at every sample rate.

    Above 16 kHz the top band reaches up to the Nyquist frequency. A wideband victim thus hears ultrasound,
    and can still start from a 16 kHz victim's weights. The filters are not stored with a victim, and a run
    must load victims without torchaudio, so they are computed here.
    """

    bands = 64
    window: Tensor
    filters: Tensor

    def __init__(self, sample_rate: int, *, normalise: bool) -> None:
        super().__init__()
        self.normalise = normalise
        length = to_samples(WINDOW_S, sample_rate)
        bins_hz = np.fft.rfftfreq(length, 1 / sample_rate)
        edges_hz = np.geomspace(700 + 60, 700 + min(SPEECH_TOP_HZ, sample_rate / 2), self.bands + 2) - 700
        triangles = [np.interp(bins_hz, edges_hz[i : i + 3], [0, 1, 0]) for i in range(self.bands)]
        filters = np.stack(triangles, axis=1)
        filters[bins_hz > 8000, -1] = 1
        self.register_buffer("window", _hann(length), persistent=False)
        self.register_buffer("filters", _doubled(torch.from_numpy(filters).float()), persistent=False)

    def forward(self, waveforms: Tensor) -> Tensor:
        power = _band_power(waveforms, self.window, len(self.window) // 2, self.filters)
        typical = power.mean(dim=(1, 2), keepdim=True) + 1e-14 if self.normalise else 2e-5
        return (power / typical + 1e-4).log() / 3 + 1.5


class Standard(nn.Module):
    """The usual features of 40 mel bands up to the Nyquist frequency. The victim's file stores the matrices.

    `fbank` is log power every 10 ms, less each band's mean over the clip. `mfcc` is 20 cepstral coefficients
    every 20 ms, which are not normalised, so the victim hears the absolute level.
    """

    window: Tensor
    filters: Tensor
    dct: Tensor

    def __init__(self, sample_rate: int, *, mfcc: bool) -> None:
        super().__init__()
        self.sample_rate, self.mfcc = sample_rate, mfcc
        window_s, hop_s, self.bands = (0.03, 0.02, 20) if mfcc else (0.025, 0.01, 40)
        length, self.hop = 2 * to_samples(window_s / 2, sample_rate), to_samples(hop_s, sample_rate)
        self.register_buffer("window", _hann(length), persistent=False)
        self.register_buffer("filters", torch.empty(length // 2 + 1, 40))
        if mfcc:
            self.register_buffer("dct", torch.empty(40, self.bands))

    def design(self) -> None:
        """Fill the matrices of a victim that is about to be trained."""
        dsp = import_extra("torchaudio.functional", "lab")
        bins, mels = self.filters.shape
        self.filters = dsp.melscale_fbanks(bins, 20, self.sample_rate / 2, mels, self.sample_rate)
        if self.mfcc:
            self.dct = dsp.create_dct(self.bands, mels, "ortho")

    def forward(self, waveforms: Tensor) -> Tensor:
        power = _band_power(waveforms, self.window, self.hop, _doubled(self.filters))
        levels = (power / 2e-5 + 1e-5).log() / 3
        return levels @ self.dct if self.mfcc else levels - levels.mean(dim=1, keepdim=True)


class SpeechBrainFbank(nn.Module):
    """The features of SpeechBrain's recipe for commands. The victim's file stores the filters.

    They are 24 mel bands of Hamming windows every 10 ms, in dB down to 80 below the clip's peak, less each
    band's mean over the clip.
    """

    bands = 24
    window: Tensor
    filters: Tensor

    def __init__(self, sample_rate: int) -> None:
        super().__init__()
        self.sample_rate, self.hop = sample_rate, to_samples(0.01, sample_rate)
        length = 2 * to_samples(0.025 / 2, sample_rate)
        self.register_buffer("window", torch.hamming_window(length, device="cpu"), persistent=False)
        self.register_buffer("filters", torch.empty(length // 2 + 1, self.bands))

    def design(self) -> None:
        """Fill the filters of a victim that is about to be trained."""
        self.filters = import_extra("torchaudio.functional", "lab").melscale_fbanks(
            len(self.filters), 0, self.sample_rate / 2, self.bands, self.sample_rate
        )

    def forward(self, waveforms: Tensor) -> Tensor:
        power = _band_power(waveforms, self.window, self.hop, _doubled(self.filters))
        levels_db = 10 * power.clamp(min=1e-10).log10()
        levels_db = levels_db.maximum(levels_db.amax(dim=(1, 2), keepdim=True) - 80)
        return levels_db - levels_db.mean(dim=1, keepdim=True)


def _hann(length: int) -> Tensor:
    return torch.hann_window(length, device="cpu") / length


def _doubled(filters: Tensor) -> Tensor:
    """Each row twice, so that one product also sums the squares of a bin's real and imaginary parts."""
    return filters.repeat_interleave(2, dim=0)


def _band_power(waveforms: Tensor, window: Tensor, hop: int, doubled_filters: Tensor) -> Tensor:
    length = len(window)
    frames = functional.pad(waveforms, (length // 2, length // 2)).unfold(1, length, hop)
    parts = torch.view_as_real(torch.fft.rfft(frames * window)).flatten(2)
    return parts.square() @ doubled_filters
