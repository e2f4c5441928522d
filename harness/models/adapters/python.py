"""A user's own function that returns the model: `file.py:load` or `package.module:load`."""

import contextlib
from dataclasses import replace
from typing import Any

import torch

from harness.errors import InputError
from harness.io.code import load_callable, running_in
from harness.models.adapters import Backend, from_callable
from harness.models.spec import ModelSpec


def load(spec: ModelSpec) -> Backend:
    assert spec.python
    function = load_callable(spec.python, spec.folder)
    with running_in(spec.folder):
        model = function(**spec.arguments())
    if not callable(model):
        raise InputError(
            f"{spec.python} returned {type(model).__name__}. "
            "It must return a callable from a tensor [batch, samples] to labels or scores."
        )

    is_first_call = True

    def call(clips: torch.Tensor) -> Any:
        # Some models read their weights, or import a helper, only when they are first asked.
        nonlocal is_first_call
        with running_in(spec.folder) if is_first_call else contextlib.nullcontext():
            is_first_call = False
            return model(clips)

    return replace(from_callable(spec, model), call=call)
