"""A module that `torch.jit.save` wrote. It is a program, so it needs `trust`."""

import zipfile

import torch

from harness.errors import InputError
from harness.models.adapters import Backend, choose_device, from_callable
from harness.models.spec import ModelSpec


def load(spec: ModelSpec) -> Backend:
    assert spec.path and spec.trust
    with zipfile.ZipFile(spec.path) as archive:
        if not any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise InputError(
                f"{spec.name} is a checkpoint, not TorchScript. Build its network in a `python:` function, "
                "and load the weights there."
            )
    return from_callable(spec, torch.jit.load(spec.path, map_location=choose_device(spec)))
