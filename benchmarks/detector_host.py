"""What the detector costs the host when its tensors do no work, as on a fast GPU.

Torch's `meta` device stands in for the GPU. Its tensors have shapes and no values, so whatever the detector
reads back is drawn at random. The time that remains is spent in Python and numpy.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode


class NoWork(TorchDispatchMode):
    """Counts the operations that reach the device, and the values that are copied back from it."""

    def __init__(self) -> None:
        super().__init__()
        self.operations = self.values_read = 0
        self._results: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Torch otherwise wraps every operation for its compiler, which would be timed too."""
        return False

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        first = args[0][0] if isinstance(args[0], list) else args[0]
        if not (isinstance(first, Tensor) and first.is_meta):
            return operation(*args, **kwargs)
        if kwargs.get("device") == torch.device("cpu"):
            self.values_read += first.numel()
            return _made_up(first.shape)
        if operation.is_view:
            return operation(*args, **kwargs)
        self.operations += 1
        # Torch works out many meta results in Python, which takes far longer than starting a kernel does.
        key = (operation, _described(args), _described(tuple(kwargs.values())))
        if key not in self._results:
            self._results[key] = operation(*args, **kwargs)
        return first if operation._schema.is_mutable else self._results[key]


def _made_up(shape: torch.Size) -> Tensor:
    """Values from 1 to 12, which serve as labels, margins and sketches alike. A rerun gets the same."""
    return torch.rand(shape, generator=torch.Generator().manual_seed(0)).mul_(11).add_(1)


def _described(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype, value.device
    return tuple(map(_described, value)) if isinstance(value, list | tuple) else value
