"""Audio files as the detector takes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.io.audio import Audio

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Waveforms(Sequence["torch.Tensor"]):
    """Each file is read only when it is asked for, so that memory does not grow with their number."""

    files: Sequence[Path]
    read: Callable[[Path], Audio]
    sample_rate: int

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        import torch

        return torch.from_numpy(self.read(self.files[index]).resampled(self.sample_rate).samples)
