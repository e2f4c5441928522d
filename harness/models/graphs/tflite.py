"""A TensorFlow Lite graph, quantised or not, on the CPU."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from harness.errors import InputError, import_extra
from harness.models.adapters import named_device
from harness.models.graphs import Graph, Port
from harness.models.graphs.layout import read_shape
from harness.models.spec import ModelSpec

Details = dict[str, Any]
"""What the interpreter says of one tensor."""


def read(spec: ModelSpec, path: Path) -> Graph:
    if (device := named_device(spec)) and device.type != "cpu":
        raise InputError(f"device: a TFLite model runs on `cpu`, not on `{device}`.")
    runner = _Runner(path.read_bytes())
    inputs = {name: _port(details) for name, details in runner.inputs.items()}
    # Many converted graphs claim to take any batch size, and hold a reshape for a batch of one.
    return Graph(inputs, runner.run, max_batch=1, reset=runner.restart, spares_input=True)


class _Runner:
    def __init__(self, content: bytes) -> None:
        library = import_extra("ai_edge_litert.interpreter", "tflite")
        self._new = partial(library.Interpreter, model_content=content)
        # XNNPACK, the default, is faster. But it rounds int8 in its own way, which changes some labels.
        plain = partial(
            self._new, experimental_op_resolver_type=library.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        if any(details["quantization"][0] for details in plain().get_tensor_details()):
            self._new = plain
        self.restart()

    def restart(self) -> None:
        """Only a new interpreter clears every kind of variable."""
        self._interpreter = self._new()
        self.inputs = {details["name"]: details for details in self._interpreter.get_input_details()}
        self._outputs = self._interpreter.get_output_details()
        self._shapes: list[torch.Size] | None = None

    def run(self, feed: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
        interpreter = self._interpreter
        if (shapes := [tensor.shape for tensor in feed.values()]) != self._shapes:
            for name, tensor in feed.items():
                interpreter.resize_tensor_input(self.inputs[name]["index"], list(tensor.shape))
            interpreter.allocate_tensors()
            self._shapes = shapes
        for name, tensor in feed.items():
            interpreter.set_tensor(self.inputs[name]["index"], _quantised(tensor.numpy(), self.inputs[name]))
        interpreter.invoke()
        return {each["name"]: _real(interpreter.get_tensor(each["index"]), each) for each in self._outputs}


def _port(details: Details) -> Port:
    """A quantised input takes floats, which are quantised on the way in."""
    dtype = np.float32 if details["quantization"][0] else details["dtype"]
    return Port(read_shape(details["shape_signature"].tolist()), torch.from_numpy(np.zeros(0, dtype)).dtype)


def _quantised(values: np.ndarray, details: Details) -> np.ndarray:
    scale, zero = details["quantization"]
    if not scale:
        return values
    limits = np.iinfo(details["dtype"])
    return np.clip(np.round(values / scale + zero), limits.min, limits.max).astype(details["dtype"])


def _real(values: np.ndarray, details: Details) -> np.ndarray:
    scale, zero = details["quantization"]
    return scale * (values.astype(np.float32) - zero) if scale else values
