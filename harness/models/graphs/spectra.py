"""Log mel spectra and MFCCs, as each of four libraries computes them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from scipy import fft, signal
from torch import Tensor
from torch.nn import functional

from harness.errors import InputError
from harness.io.audio import to_samples
from harness.models.features import SpectrumSpec

RANGE_DB = 80
KALDI_EMPHASIS, KALDI_LIFTER, KALDI_WINDOW_POWER = 0.97, 22, 0.85


@dataclass(frozen=True)
class Convention:
    """A library's ways. The first five are defaults, which a session's keys of the same names override."""

    centre: bool
    power: int
    log: Literal["natural", "db", "db_below_peak"]
    log_offset: float = 0
    low_hz: float = 0
    least: float = 1e-10
    """The floor under the logarithm."""
    padding: str = "constant"
    pads_frames: bool = False
    """Whether frames are as long as the window, and are padded to a power of two for the FFT."""


OVERRIDABLE = {"centre", "power", "log", "log_offset", "low_hz"}
CONVENTIONS = {
    "tensorflow": Convention(False, 1, "natural", log_offset=1e-6, least=1e-30, pads_frames=True),
    "torchaudio": Convention(True, 2, "db", padding="reflect"),
    "librosa": Convention(True, 2, "db"),
    "kaldi": Convention(False, 2, "natural", low_hz=20, least=2**-23, pads_frames=True),
}


class Spectra:
    """From waveforms `[batch, samples]` to features `[batch, frames, size]`, on the given device."""

    def __init__(self, spec: SpectrumSpec, sample_rate: int, device: torch.device | str) -> None:
        self.spec = spec
        self.ways = replace(CONVENTIONS[spec.like], **spec.model_dump(include=OVERRIDABLE, exclude_none=True))
        length, self.hop = to_samples(spec.window_s, sample_rate), to_samples(spec.hop_s, sample_rate)
        self.fft_size = spec.fft_size or (1 << (length - 1).bit_length() if self.ways.pads_frames else length)
        if self.fft_size < length:
            raise InputError(f"features.fft_size: the window has {length} samples, which is more.")
        high_hz = spec.high_hz or sample_rate / 2
        if not self.ways.low_hz < high_hz <= sample_rate / 2:
            raise InputError(
                f"features: the bands must lie between `low_hz` and a higher `high_hz`, of at most "
                f"{sample_rate / 2:g} Hz. Check them and `sample_rate`."
            )
        self.span = length if self.ways.pads_frames else self.fft_size
        self._padding = self.span // 2 if self.ways.centre else 0
        bins_hz = fft.rfftfreq(self.fft_size, 1 / sample_rate)
        self._window, self._filters, self._cepstrum = (
            torch.tensor(matrix, dtype=torch.float32, device=device)
            for matrix in (
                _window(spec, length, self.span),
                _mel_filters(spec, bins_hz, self.ways.low_hz, high_hz),
                _cepstrum(spec),
            )
        )

    def samples_for(self, frames: int) -> range:
        """The lengths of audio that give this many frames."""
        least = (frames - 1) * self.hop + self.span - 2 * self._padding
        return range(max(least, 1), least + self.hop)

    def __call__(self, clips: Tensor, full_scale: float = 1) -> Tensor:
        spec = self.spec
        if spec.peak_normalise:
            clips = clips / clips.abs().amax(dim=1, keepdim=True).clamp(min=1e-9)
        clips = functional.pad(clips * full_scale, (0, max(self.span - clips.shape[1], 0)))
        clips = functional.pad(clips, (self._padding, self._padding), self.ways.padding)
        frames = clips.unfold(1, self.span, self.hop)
        if spec.like == "kaldi":
            frames = frames - frames.mean(dim=2, keepdim=True)
            frames = frames - KALDI_EMPHASIS * torch.cat([frames[..., :1], frames[..., :-1]], dim=2)
        spectra = torch.fft.rfft(frames * self._window, self.fft_size).abs() ** self.ways.power
        features = self._logarithm(spectra @ self._filters)
        if spec.kind == "mfcc":
            features = features @ self._cepstrum
        if spec.remove_means:
            features = features - features.mean(dim=1, keepdim=True)
        return (features - spec.mean) / spec.std

    def _logarithm(self, bands: Tensor) -> Tensor:
        bands = (bands + self.ways.log_offset).clamp(min=self.ways.least)
        if self.ways.log == "natural":
            return bands.log()
        levels_db = 20 / self.ways.power * bands.log10()
        peaks_db = levels_db.amax(dim=(1, 2), keepdim=True)
        if self.spec.like == "librosa" or (self.spec.like, self.spec.kind) == ("torchaudio", "mfcc"):
            levels_db = levels_db.maximum(peaks_db - RANGE_DB)
        return levels_db - peaks_db if self.ways.log == "db_below_peak" else levels_db


def _window(spec: SpectrumSpec, length: int, span: int) -> np.ndarray:
    if spec.like == "kaldi":
        return signal.windows.hann(length) ** KALDI_WINDOW_POWER
    before = (span - length) // 2
    return np.pad(signal.windows.hann(length, sym=False), (before, span - length - before))


def _mel_filters(spec: SpectrumSpec, bins_hz: np.ndarray, low_hz: float, high_hz: float) -> np.ndarray:
    """`[bins, bands]`. TensorFlow's and Kaldi's triangles are straight in mel, and the others' in Hz."""
    to_mel, to_hz = (_slaney_mel, _slaney_hz) if spec.like == "librosa" else (_htk_mel, _htk_hz)
    edges = np.linspace(to_mel(np.array(low_hz)), to_mel(np.array(high_hz)), spec.bands + 2)
    bins, edges = (
        (to_mel(bins_hz), edges) if spec.like in ("tensorflow", "kaldi") else (bins_hz, to_hz(edges))
    )
    filters = np.stack([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(spec.bands)], 1)
    return filters * 2 / (edges[2:] - edges[:-2]) if spec.like == "librosa" else filters


def _cepstrum(spec: SpectrumSpec) -> np.ndarray:
    """The DCT-II as a matrix `[bands, size]`."""
    if spec.like == "tensorflow":
        return fft.dct(np.eye(spec.bands))[:, : spec.size] / np.sqrt(2 * spec.bands)
    lifter = 1 + KALDI_LIFTER / 2 * np.sin(np.pi * np.arange(spec.size) / KALDI_LIFTER)
    return fft.dct(np.eye(spec.bands), norm="ortho")[:, : spec.size] * (lifter if spec.like == "kaldi" else 1)


def _htk_mel(hz: np.ndarray) -> np.ndarray:
    return np.log1p(hz / 700)


def _htk_hz(mel: np.ndarray) -> np.ndarray:
    return 700 * np.expm1(mel)


def _slaney_mel(hz: np.ndarray) -> np.ndarray:
    """Linear up to 1 kHz, which is 15, and then 27 steps to each factor of 6.4."""
    return 15 * hz.clip(max=1000) / 1000 + 27 * np.emath.logn(6.4, hz.clip(min=1000) / 1000)


def _slaney_hz(mel: np.ndarray) -> np.ndarray:
    return 1000 * mel.clip(max=15) / 15 * 6.4 ** ((mel.clip(min=15) - 15) / 27)
