"""An ONNX graph, on the CPU or on CUDA."""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from harness.errors import InputError, import_extra
from harness.models.adapters import named_device
from harness.models.graphs import Graph, Port
from harness.models.graphs.layout import read_shape
from harness.models.spec import ModelSpec

TYPES = {
    "tensor(float)": torch.float32,
    "tensor(double)": torch.float64,
    "tensor(float16)": torch.float16,
    "tensor(int16)": torch.int16,
    "tensor(int32)": torch.int32,
    "tensor(int64)": torch.int64,
}
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# TF32 would change the answers. By default each new shape is also tried with every convolution algorithm.
CUDA_OPTIONS = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}


def read(spec: ModelSpec, path: Path) -> Graph:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads would spin while torch makes the next probes on the same cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    gpu = _gpu(spec, runtime)
    # The other providers that a build may list include one that calls a cloud service.
    providers = [CPU] if gpu is None else [(CUDA, CUDA_OPTIONS | {"device_id": gpu}), CPU]
    session = runtime.InferenceSession(path, options, providers=providers)
    # onnxruntime moves to the CPU by itself if CUDA does not start, and again if a call fails.
    session.disable_fallback()
    is_on_gpu = CUDA in session.get_providers()
    if spec.device and gpu is not None and not is_on_gpu:
        raise InputError(
            f"device: onnxruntime could not start on `{spec.device}`. See that this GPU is there, with the "
            "versions of CUDA and cuDNN that onnxruntime-gpu needs, or set `device: cpu`."
        )
    if odd := [given for given in session.get_inputs() if given.type not in TYPES]:
        raise spec.fault(f"takes {odd[0].name} as {odd[0].type}. Feed it from a `python:` function.")
    names = [output.name for output in session.get_outputs()]

    def run(feed: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        outputs = session.run(None, {name: tensor.numpy() for name, tensor in feed.items()})
        return dict(zip(names, outputs, strict=True))

    return Graph(
        {
            given.name: Port(read_shape(given.shape) or None, TYPES[given.type])
            for given in session.get_inputs()
        },
        run,
        processor=f"cuda:{gpu}" if is_on_gpu else None,
        spares_input=True,
    )


def _gpu(spec: ModelSpec, runtime: ModuleType) -> int | None:
    """The number of the GPU to run on, or None for the CPU."""
    has_cuda, device = CUDA in runtime.get_available_providers(), named_device(spec)
    if device is None:
        return 0 if has_cuda else None
    if device.type == "cpu":
        return None
    if device.type != "cuda":
        raise InputError(f"device: an ONNX model runs on `cpu` or `cuda`, not on `{device}`.")
    if not has_cuda:
        raise InputError(
            "device: this onnxruntime has no CUDA provider. Install onnxruntime-gpu in its place, "
            "or set `device: cpu`."
        )
    return device.index or 0
