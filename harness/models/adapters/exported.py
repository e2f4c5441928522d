"""A program that `torch.export.save` wrote. It is loaded with pickle, so it needs `trust`."""

import torch
from torch.export.passes import move_to_device_pass

from harness.errors import InputError
from harness.models.adapters import Backend, WaveformInput, choose_device
from harness.models.spec import ModelSpec


def load(spec: ModelSpec) -> Backend:
    assert spec.path and spec.trust
    device = choose_device(spec)
    program = move_to_device_pass(torch.export.load(spec.path), device)
    names = program.graph_signature.user_inputs
    if len(names) != 1:
        raise InputError(
            f"{spec.name} takes {len(names)} inputs, not one. Feed them from a `python:` function."
        )
    example = next(node for node in program.graph.nodes if node.name == names[0]).meta["val"]
    waveform = WaveformInput.of(spec, example.shape)
    largest = None if waveform.batch else program.range_constraints[example.shape[0].node.expr].upper
    module = program.module()
    return Backend(
        lambda clips: module(waveform.shaped(clips).to(example.dtype)),
        device,
        input_samples=waveform.samples,
        input_batch=waveform.batch,
        max_batch=int(largest) if largest and largest.is_Integer else None,
    )
