"""Reads from the shape of a graph's input where its batch, its time and its features lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from harness.errors import InputError

Shape = Sequence[int | None]
"""A size that may vary is None."""


@dataclass(frozen=True)
class Layout:
    shape: Shape
    has_batch: bool
    length: int | None
    """The only number of samples, or of frames, that the graph takes."""
    is_bands_first: bool = False

    @classmethod
    def of_waveform(cls, name: str, shape: Shape) -> Self:
        """`[samples]` or `[batch, samples]`, with any further sizes of 1."""
        has_batch = len(shape) > 1 and not (shape[0] and shape[0] > 1 and set(shape[1:]) == {1})
        sizes = [size for size in shape[has_batch:] if size != 1]
        if len(sizes) != 1:
            raise InputError(
                f"{name} takes shape {_shown(shape)}, which is not a waveform's. Describe its log mel "
                "spectra or MFCCs under `features`, or name its engine there: `openwakeword` or "
                "`microwakeword`. Otherwise, compute its features in a `python:` function."
            )
        return cls(shape, has_batch, sizes[0])

    @classmethod
    def of_features(cls, name: str, shape: Shape, bands: int, order: str | None) -> Self:
        """Frames and `bands` in either order, or flattened into one size, with any further sizes of 1."""
        is_flat = len(shape) == 2 and (shape[0] == 1 or shape[1] not in (bands, None)) and shape[0] != bands
        has_batch = len(shape) > 2 or is_flat
        sizes = [size for size in shape[has_batch:] if size != 1]
        if len(sizes) == 1 and sizes[0] and sizes[0] % bands == 0:
            return cls(shape, has_batch, sizes[0] // bands, order == "bands_first")
        places = [place for place, size in enumerate(sizes) if size == bands] or [
            place for place, size in enumerate(sizes) if size is None
        ]
        places = [place for place in places if order in (None, ("bands_first", "frames_first")[place > 0])]
        if len(sizes) != 2 or not places:
            raise InputError(
                f"{name} takes shape {_shown(shape)}, which does not hold frames of {bands} features"
                f"{' in that `order`' if order else ''}. Check the keys under `features`."
            )
        if len(places) == 2:
            raise InputError(
                f"{name} does not show which way round it takes its features. "
                "Set `features.order` to `frames_first` or `bands_first`."
            )
        return cls(shape, has_batch, sizes[1 - places[0]], places[0] == 0)

    @property
    def batch(self) -> int | None:
        """The only batch size that the graph takes."""
        return self.shape[0] if self.has_batch else 1

    def shaped(self, inputs: Tensor) -> Tensor:
        """`[batch, samples]` or `[batch, frames, bands]` as the graph takes it."""
        inputs = inputs.mT if self.is_bands_first else inputs
        own = self.shape[self.has_batch :]
        given = iter(inputs.shape[1:] if sum(size != 1 for size in own) == inputs.ndim - 1 else [-1])
        sizes = [1 if size == 1 else next(given) for size in own]
        return inputs.reshape([len(inputs), *sizes] if self.has_batch else sizes)


def read_shape(sizes: Sequence[object]) -> Shape:
    """Runtimes give a size that may vary as a name, a symbol, None or -1."""
    return [size if isinstance(size, int) and size > 0 else None for size in sizes]


def _shown(shape: Shape) -> str:
    return f"[{', '.join(str(size or 'any') for size in shape)}]"
