"""A user's own function that returns the model: `file.py:load` or `package.module:load`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness.errors import InputError
from harness.io.audio import Samples
from harness.io.code import load_callable, running_in
from harness.models.adapters import Backend, Listener, described, from_callable
from harness.models.outputs import pick_output
from harness.models.spec import ModelSpec


def load(spec: ModelSpec) -> Backend:
    assert spec.python
    function = load_callable(spec.python, spec.folder)
    with running_in(spec.folder):
        model = function(**spec.arguments())
    if not callable(model):
        wanted = (
            "an object with `reset()`, and `__call__(chunk)` from a float32 array to a score"
            if spec.stream
            else "a callable from a tensor [batch, samples] to labels or scores"
        )
        raise InputError(f"{spec.python} returned {type(model).__name__}. It must return {wanted}.")
    if spec.stream and hasattr(model, "reset"):
        # Its chunks are numpy arrays, so where it computes is its own affair.
        if isinstance(model, torch.nn.Module):
            model.eval()
        return replace(described(model), listener=_OwnListener(spec, model))
    return replace(from_callable(spec, model), call=_first_in(spec.folder, model))


class _OwnListener(Listener):
    def __init__(self, spec: ModelSpec, model: Any) -> None:
        self._spec = spec
        self._reset, self._call = _first_in(spec.folder, model.reset), _first_in(spec.folder, model)

    def reset(self) -> None:
        self._reset()

    def hear(self, chunks: Samples) -> np.ndarray:
        return np.array([self._numbers(self._call(chunk)) for chunk in chunks])

    def _numbers(self, returned: Any) -> Any:
        if isinstance(returned, float | np.floating):
            return returned
        output = pick_output(self._spec, returned)
        numbers = np.array(output.tolist() if isinstance(output, torch.Tensor) else output)
        if numbers.dtype.kind not in "fiub" or not numbers.size:
            raise self._spec.fault(f"returned {output!r:.80}. It must return a score for each chunk.")
        return numbers.squeeze().astype(float)


def _first_in(folder: Path, function: Callable[..., Any]) -> Callable[..., Any]:
    """Some models read their weights, or import a helper, only when they are first asked."""
    is_first_call = True

    def call(*arguments: Any) -> Any:
        nonlocal is_first_call
        if not is_first_call:
            return function(*arguments)
        is_first_call = False
        with running_in(folder):
            return function(*arguments)

    return call
