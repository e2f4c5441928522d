"""One module for each kind of model that is not a graph. Each turns a `ModelSpec` into a `Backend`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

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
    """Where its input must be."""
    processor: str | None = None
    """Where it computes, if that is somewhere else."""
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
    """For a model that is given each chunk of a stream, in place of `call`."""
    reset: Callable[[], None] | None = None
    """Clears the state of a `call` that keeps some from one clip to the next."""
    spares_input: bool = False
    """Whether `call` is known to leave its input as it is, so that it needs no copy of its own."""
    on_trial: Callable[[], AbstractContextManager[object]] = nullcontext
    """For a backend that stores answers: a block in which it neither reuses nor stores any."""
    confirm: Callable[[Sequence[torch.Tensor]], bool] = lambda clips: True
    """For a backend that stores answers: whether they are still those of the live model."""


def named_device(spec: ModelSpec) -> torch.device | None:
    try:
        return torch.device(spec.device) if spec.device else None
    except RuntimeError:
        raise InputError(
            f"device: `{spec.device}` is no device. Write `cpu`, `cuda`, `cuda:1` or `mps`."
        ) from None


def choose_device(spec: ModelSpec) -> torch.device:
    """The device that the session names, if torch has it, and otherwise the best one."""
    best, device = torch.accelerator.current_accelerator(check_available=True), named_device(spec)
    if device is None:
        return best or torch.device("cpu")
    present = [f"{best.type}:{index}" for index in range(torch.accelerator.device_count())] if best else []
    if device.type not in ("cpu", "meta") and f"{device.type}:{device.index or 0}" not in present:
        raise InputError(f"device: torch has no `{device}` here. It has {', '.join(['cpu', *present])}.")
    return device


def pin_precision() -> None:
    """Keep float32 whole. With TF32, which GPUs use by default, answers would depend on the card."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False


def from_callable(spec: ModelSpec, model: Any) -> Backend:
    """A torch module moves to the best device. Other callables get CPU tensors unless they name one."""
    if isinstance(model, torch.nn.Module):
        device = choose_device(spec)
        model.to(device).eval()
    else:
        device = choose_device(spec) if spec.device else torch.device(getattr(model, "device", "cpu"))
    return replace(described(model), device=device)


def described(model: Any) -> Backend:
    """A callable, with the labels and the sample rate that it declares."""
    labels = getattr(model, "labels", None)
    return Backend(
        model,
        labels=None if labels is None else [str(label) for label in labels],
        sample_rate=getattr(model, "sample_rate", None),
    )
