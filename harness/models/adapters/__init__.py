"""One module for each model format. Each turns a `ModelSpec` into a `Backend`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from harness.models.spec import ModelSpec


@dataclass(frozen=True)
class Backend:
    """A loaded model, with what it declares about itself."""

    call: Callable[[torch.Tensor], Any]
    device: torch.device | str = "cpu"
    labels: list[str] | None = None
    sample_rate: int | None = None
    input_samples: int | None = None
    """The only length that it takes."""
    fixed_batch: int | None = None
    """The only batch size that it takes."""
    uncached: Callable[[], AbstractContextManager[object]] = nullcontext
    """A block in which a repeated clip is asked again, of a backend that keeps its answers."""


def choose_device(spec: ModelSpec) -> torch.device:
    return torch.device(spec.device or torch.accelerator.current_accelerator(check_available=True) or "cpu")


def from_callable(spec: ModelSpec, model: Any) -> Backend:
    """A torch module moves to the best device. Other callables get CPU tensors unless they name one."""
    if isinstance(model, torch.nn.Module):
        device = choose_device(spec)
        model.to(device).eval()
    else:
        device = torch.device(spec.device or getattr(model, "device", "cpu"))
    labels = getattr(model, "labels", None)
    return Backend(
        model,
        device,
        labels=None if labels is None else [str(label) for label in labels],
        sample_rate=getattr(model, "sample_rate", None),
    )
