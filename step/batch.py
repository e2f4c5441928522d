"""Clips of one length on the model's device, with the transforms that their probes share."""

import math
from functools import cached_property, lru_cache

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn.functional import pad

# Clips are padded by the length of the longest filter, so that filtering by FFT does not wrap around.
TAIL_S = 0.3
FRAME_S = 0.032


def rms(samples: Tensor) -> Tensor:
    return torch.linalg.vector_norm(samples, dim=-1, keepdim=True) / math.sqrt(samples.shape[-1])


def gain_to(level: Tensor, samples: Tensor) -> Tensor:
    """The gain that brings each row to an RMS of `level`. Silence stays silent."""
    return level / rms(samples).clamp_min(1e-12)


@lru_cache(maxsize=8)
def _window(frame: int, device: torch.device) -> Tensor:
    return torch.hann_window(frame, device=device).sqrt()


def windowed(samples: Tensor, hop: int) -> Tensor:
    """Pieces [clips, pieces, 2 * hop] under root-Hann windows that overlap by half."""
    padded = pad(samples, (hop, hop + -samples.shape[1] % hop))
    return padded.unfold(1, 2 * hop, hop) * _window(2 * hop, samples.device)


def overlapped(pieces: Tensor, length: int) -> Tensor:
    """Overlap-add: joins pieces that overlap by half into clips of `length` samples."""
    hop = pieces.shape[2] // 2
    return (pieces[:, :-1, hop:] + pieces[:, 1:, :hop]).flatten(1)[:, :length]


class Batch:
    """`samples` is [clips, length]. Each transform is made when a probe first needs it."""

    def __init__(self, samples: Tensor, sample_rate: int, seed: int) -> None:
        self.samples, self.sample_rate, self.seed = samples, sample_rate, seed
        self.length, self.device = samples.shape[1], samples.device

    @cached_property
    def level(self) -> Tensor:
        return rms(self.samples)

    @cached_property
    def fft_size(self) -> int:
        """A multiple of 320, so that stretching it by a probe's factor gives a whole size with a fast FFT."""
        return 320 * next_fast_len(math.ceil((self.length + TAIL_S * self.sample_rate) / 320), real=True)

    @cached_property
    def spectrum(self) -> Tensor:
        return torch.fft.rfft(self.samples, self.fft_size)

    @cached_property
    def hop(self) -> int:
        return next_fast_len(max(2, round(FRAME_S * self.sample_rate / 2)), real=True)

    @cached_property
    def frames(self) -> Tensor:
        """Short-time spectra [clips, frames, bins]."""
        return torch.fft.rfft(windowed(self.samples, self.hop))

    @cached_property
    def power(self) -> Tensor:
        real, imaginary = self.frames.real, self.frames.imag
        return (real * real).addcmul_(imaginary, imaginary)

    def from_spectrum(self, spectrum: Tensor) -> Tensor:
        return torch.fft.irfft(spectrum, self.fft_size)[:, : self.length]

    def from_frames(self, frames: Tensor) -> Tensor:
        pieces = torch.fft.irfft(frames).mul_(_window(2 * self.hop, self.device))
        return overlapped(pieces, self.length)

    def at_level(self, sounds: Tensor) -> Tensor:
        """Scale `sounds` in place to the RMS of the clips that they were made from."""
        return sounds.mul_(gain_to(self.level, sounds))


class Part(Batch):
    """Some rows of a batch. They take their transforms from it, so that none is made twice."""

    def __init__(self, whole: Batch, rows: Tensor) -> None:
        super().__init__(whole.samples.index_select(0, rows), whole.sample_rate, whole.seed)
        self._whole, self._rows = whole, rows

    @cached_property
    def spectrum(self) -> Tensor:
        return self._whole.spectrum.index_select(0, self._rows)

    @cached_property
    def frames(self) -> Tensor:
        return self._whole.frames.index_select(0, self._rows)
