"""A program that `torch.export.save` wrote, on any device. It is loaded with pickle, so it needs `trust`."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch.export.passes import move_to_device_pass

from harness.models.adapters import choose_device
from harness.models.graphs import Graph, Port
from harness.models.graphs.layout import read_shape
from harness.models.spec import ModelSpec

CPU = {"type": "cpu", "index": None}


def read(spec: ModelSpec, path: Path) -> Graph:
    assert spec.trust
    device = choose_device(spec)
    program = move_to_device_pass(torch.export.load(_on_the_cpu(path)), device)
    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    examples: dict[str, Any] = {str(name): values.get(name) for name in program.graph_signature.user_inputs}
    if not all(isinstance(example, torch.Tensor) for example in examples.values()):
        raise spec.fault("takes an input that is no tensor. Feed it from a `python:` function.")
    ports = {name: Port(read_shape(each.shape), each.dtype) for name, each in examples.items()}
    batch = next(iter(examples.values())).shape[0]
    largest = None if isinstance(batch, int) else program.range_constraints[batch.node.expr].upper
    module = program.module()
    return Graph(
        ports,
        lambda feed: module(*(feed[name] for name in ports)),
        device,
        max_batch=int(largest) if largest and largest.is_Integer else None,
    )


def _on_the_cpu(path: Path) -> io.BytesIO:
    """The archive with the CPU in place of every device, since torch would load it where it was exported."""
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith(".json") and "/extra/" not in name:
                content = json.dumps(json.loads(content, object_hook=_moved)).encode()
            elif name.endswith(".pt") and content:
                pickled = io.BytesIO()
                torch.save(torch.load(io.BytesIO(content), map_location="cpu", weights_only=False), pickled)
                content = pickled.getvalue()
            target.writestr(name, content)
    copy.seek(0)
    return copy


def _moved(entry: dict[str, Any]) -> dict[str, Any]:
    return entry | {key: CPU for key in ("device", "as_device") if isinstance(entry.get(key), dict)}
