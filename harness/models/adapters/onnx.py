"""An ONNX graph whose one input is the waveform."""

from typing import Any

import torch

from harness.errors import InputError, import_extra
from harness.models.adapters import Backend, WaveformInput
from harness.models.spec import ModelSpec

NUMPY_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(float16)": "float16"}


def load(spec: ModelSpec) -> Backend:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads would spin while torch makes the next probes on the same cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The other providers that a build may list include one that calls a cloud service.
    wanted = ["CUDAExecutionProvider"] * (spec.device != "cpu") + ["CPUExecutionProvider"]
    providers = [name for name in wanted if name in runtime.get_available_providers()]
    session = runtime.InferenceSession(spec.path, options, providers=providers)

    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in NUMPY_TYPES:
        found = ", ".join(f"{given.name} ({given.type})" for given in inputs)
        raise InputError(
            f"{spec.name} takes {found}, not one float waveform. Feed it from a `python:` function."
        )
    waveform = WaveformInput.of(spec, inputs[0].shape or [None, None])
    names = [output.name for output in session.get_outputs()]

    def call(clips: torch.Tensor) -> dict[str, Any]:
        feed = waveform.shaped(clips).numpy().astype(NUMPY_TYPES[inputs[0].type], copy=False)
        return dict(zip(names, session.run(None, {inputs[0].name: feed}), strict=True))

    return Backend(call, input_samples=waveform.samples, input_batch=waveform.batch)
