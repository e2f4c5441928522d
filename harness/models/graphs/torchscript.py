"""A module that `torch.jit.save` wrote, on any device. It is a program, so it needs `trust`."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from harness.errors import InputError
from harness.models.adapters import choose_device, described
from harness.models.graphs import Graph, Port
from harness.models.spec import ModelSpec


def read(spec: ModelSpec, path: Path) -> Graph:
    assert spec.trust
    with zipfile.ZipFile(path) as archive:
        if not any(name.endswith("/constants.pkl") for name in archive.namelist()):
            raise InputError(
                f"{spec.name} is a checkpoint, not TorchScript. Build its network in a `python:` function, "
                "and load the weights there."
            )
    device = choose_device(spec)
    module = torch.jit.load(path, map_location=device).eval()
    _move_constants(module, device)
    declared = described(module)

    def run(feed: Mapping[str, torch.Tensor]) -> Any:
        try:
            return module(feed["audio"])
        except RuntimeError as error:
            if "device" not in (reason := str(error).strip().rpartition("\n")[2]):
                raise
            raise spec.fault(
                f"cannot run on {device}, because its code names a device ({reason}). Set `device` to the "
                "one that it was made for, or export it again with no `.cpu()` or `.cuda()` in it."
            ) from error

    return Graph(
        {"audio": Port(None, torch.float32)},
        run,
        device,
        labels=declared.labels,
        sample_rate=declared.sample_rate,
        reset=getattr(module, "reset", None),
    )


def _move_constants(module: Any, device: torch.device) -> None:
    """Tracing writes its own device into each call that makes or moves a tensor, which loading leaves."""
    for part in module.modules():
        for name in part._c._method_names():
            for node in part._c._get_method(name).graph.findAllNodes("prim::Constant"):
                if node.output().type().kind() == "DeviceObjType":
                    node.s_("value", str(device))
