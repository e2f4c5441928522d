"""One module for each model format. Each turns a `ModelSpec` into a `Backend`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from harness.errors import InputError
from harness.io.audio import Samples
from harness.models.spec import ModelSpec

DEFAULT_SAMPLE_RATE = 16_000


class Listener(ABC):
    """A model with state, which hears a stream as consecutive arrays `[chunks, samples]`."""

    @abstractmethod
    def reset(self) -> None:
        """Forget all that was heard."""

    @abstractmethod
    def hear(self, chunks: Samples) -> Any:
        """The model's output after each chunk."""

    def pass_over(self, chunks: Samples) -> None:
        """Hear chunks whose outputs nobody will read."""
        self.hear(chunks)


@dataclass(frozen=True)
class Backend:
    """A loaded model, with what it declares about itself."""

    call: Callable[[torch.Tensor], Any]
    device: torch.device | str = "cpu"
    labels: list[str] | None = None
    sample_rate: int | None = None
    input_samples: int | None = None
    """The only length that it takes."""
    input_batch: int | None = None
    """The only batch size that it takes."""
    max_batch: int | None = None
    front_end: Callable[[torch.Tensor], torch.Tensor] | None = None
    """Computes the features that the network is given, where that is a step of its own."""
    listener: Listener | None = None
    """For a model that keeps state from chunk to chunk."""
    spares_input: bool = False
    """Whether `call` is known to leave its input as it is, so that it needs no copy of its own."""
    on_trial: Callable[[], AbstractContextManager[object]] = nullcontext
    """For a backend that stores answers: a block in which it neither reuses nor stores any."""
    confirm: Callable[[Sequence[torch.Tensor]], bool] = lambda clips: True
    """For a backend that stores answers: whether they are still those of the live model."""


@dataclass(frozen=True)
class WaveformInput:
    """A graph's input of shape `[batch, samples]` or `[batch, 1, samples]`. A size that may vary is None."""

    batch: int | None
    samples: int | None
    has_channel: bool

    @classmethod
    def of(cls, spec: ModelSpec, shape: Sequence[object]) -> Self:
        sizes = [size if isinstance(size, int) and size > 0 else None for size in shape]
        if not (len(sizes) == 2 or (len(sizes) == 3 and sizes[1] == 1)):
            raise InputError(
                f"{spec.name} takes shape {list(shape)}, not [batch, samples] or [batch, 1, samples]. "
                "Compute its features in a `python:` function."
            )
        return cls(sizes[0], sizes[-1], len(sizes) == 3)

    def shaped(self, clips: torch.Tensor) -> torch.Tensor:
        return clips[:, None] if self.has_channel else clips


def choose_device(spec: ModelSpec) -> torch.device:
    return torch.device(spec.device or torch.accelerator.current_accelerator(check_available=True) or "cpu")


def from_callable(spec: ModelSpec, model: Any) -> Backend:
    """A torch module moves to the best device. Other callables get CPU tensors unless they name one."""
    if isinstance(model, torch.nn.Module):
        device = choose_device(spec)
        model.to(device).eval()
    else:
        device = torch.device(spec.device or getattr(model, "device", "cpu"))
    return replace(described(model), device=device)


def described(model: Any) -> Backend:
    """A callable, with the labels and the sample rate that it declares."""
    labels = getattr(model, "labels", None)
    return Backend(
        model,
        labels=None if labels is None else [str(label) for label in labels],
        sample_rate=getattr(model, "sample_rate", None),
    )
