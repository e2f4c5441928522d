"""Brings audio into the form that a graph takes, and carries its state."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.errors import InputError
from harness.models.adapters import DEFAULT_SAMPLE_RATE, Backend
from harness.models.features import SpectrumSpec
from harness.models.graphs import Graph
from harness.models.graphs.layout import Layout, read_shape
from harness.models.graphs.spectra import Spectra
from harness.models.outputs import Rows, as_rows, joined, named_outputs, pick_output
from harness.models.spec import ModelSpec

PCM_SCALE = 2**15


class Network:
    """A graph as a function of its one input of sound. The others carry its state from call to call."""

    def __init__(self, spec: ModelSpec, graph: Graph) -> None:
        self._spec, self._graph = spec, graph
        self._feedback = spec.stream.state if spec.stream else {}
        names = [name for name in graph.inputs if name not in self._feedback]
        if len(names) != 1 or len(graph.inputs) != len(self._feedback) + 1:
            raise InputError(
                f"{spec.name} takes the inputs {', '.join(graph.inputs)}. One must be the sound, and each "
                "other must be under `stream.state`. Otherwise, feed it from a `python:` function."
            )
        self._name = names[0]
        self.shape, self.dtype = graph.inputs[self._name]
        if spec.input_shape:
            self.shape = read_shape(spec.input_shape)
        self.keeps_state = bool(spec.stream and (self._feedback or graph.reset))
        self._state = self._blank_state()

    def reset(self) -> None:
        self._state = self._blank_state()
        if self._graph.reset:
            self._graph.reset()

    def __call__(self, sound: Tensor) -> Any:
        returned = self._graph.run({self._name: sound.to(self._graph.device, self.dtype), **self._state})
        if not self._feedback:
            return pick_output(self._spec, returned)
        outputs = named_outputs(returned)
        if missing := [name for name in self._feedback.values() if name not in outputs]:
            raise self._spec.fault(
                f"has the outputs {', '.join(outputs)}, but `stream.state` names {missing[0]}."
            )
        self._state = {name: torch.as_tensor(outputs[source]) for name, source in self._feedback.items()}
        others = {name: value for name, value in outputs.items() if name not in self._feedback.values()}
        return pick_output(self._spec, others)

    def row(self, sound: Tensor) -> Rows:
        """The output for a single clip or chunk, with a first axis of one even if the graph gives none."""
        output = self(sound)
        is_bare = isinstance(output, Tensor | np.ndarray) and output.shape[:1] != (1,)
        return as_rows(self._spec, output[None] if is_bare else output)

    def _blank_state(self) -> dict[str, Tensor]:
        ports = {name: self._graph.inputs[name] for name in self._feedback}
        return {
            name: torch.zeros([size or 1 for size in shape or []], dtype=dtype, device=self._graph.device)
            for name, (shape, dtype) in ports.items()
        }


def from_graph(spec: ModelSpec, graph: Graph) -> Backend:
    """A graph that takes the waveform, or the spectra that `spec.features` describes."""
    network = Network(spec, graph)
    if isinstance(spec.features, SpectrumSpec):
        prepare, layout, samples = _of_spectra(spec, spec.features, network, graph)
    else:
        prepare, layout, samples = _of_waveform(spec, network)
    if not samples and spec.stream and network.keeps_state and not spec.input_samples:
        samples = spec.stream.chunk_samples
    # Even for a graph that takes one clip at a time, the features are made for the whole batch at once.
    is_one_by_one = layout.batch == 1 or graph.max_batch == 1 or network.keeps_state

    def call(clips: Tensor) -> Any:
        if is_one_by_one:
            return joined([network.row(layout.shaped(one)) for one in prepare(clips).split(1)])
        return network(layout.shaped(prepare(clips)))

    return Backend(
        call,
        graph.device,
        processor=graph.processor,
        labels=graph.labels,
        sample_rate=graph.sample_rate,
        input_samples=samples,
        input_batch=None if is_one_by_one else layout.batch,
        max_batch=None if is_one_by_one else graph.max_batch,
        reset=network.reset if network.keeps_state else None,
        spares_input=graph.spares_input,
    )


def as_pcm(samples: Tensor) -> Tensor:
    return (samples * PCM_SCALE).round().clamp(-PCM_SCALE, PCM_SCALE - 1).short()


Feeding = tuple[Callable[[Tensor], Tensor], Layout, int | None]
"""What turns clips into a graph's input, its layout, and the only length that the clips may have."""


def _of_waveform(spec: ModelSpec, network: Network) -> Feeding:
    layout = Layout.of_waveform(spec.name, network.shape or [None, None])
    if network.dtype == torch.int16:
        return as_pcm, layout, layout.length
    _require_floats(spec, network)
    return (lambda clips: clips if spec.full_scale == 1 else clips * spec.full_scale), layout, layout.length


def _of_spectra(spec: ModelSpec, features: SpectrumSpec, network: Network, graph: Graph) -> Feeding:
    _require_floats(spec, network)
    spectra = Spectra(features, spec.sample_rate or graph.sample_rate or DEFAULT_SAMPLE_RATE, graph.device)
    layout = Layout.of_features(spec.name, network.shape or [None] * 3, features.size, features.order)
    frames, samples = layout.length, None
    if spec.stream and network.keeps_state and not (frames or spec.input_samples):
        frames = max(spec.stream.chunk_samples // spectra.hop, 1)
    if frames:
        lengths = spectra.samples_for(frames)
        # A clip is usually a whole number of hops long. A stream's last frame must end with its last sample.
        usual = lengths[0] if spec.stream else max(lengths[-1] // spectra.hop * spectra.hop, lengths[0])
        if (samples := spec.input_samples or usual) not in lengths:
            raise spec.fault(
                f"takes {frames} frames, which these `features` make from {lengths[0]} to {lengths[-1]} "
                f"samples, not from {samples}. Check `window_s`, `hop_s` and `centre`."
            )
    return (lambda clips: spectra(clips, spec.full_scale)), layout, samples


def _require_floats(spec: ModelSpec, network: Network) -> None:
    if not network.dtype.is_floating_point:
        raise spec.fault(
            f"takes {str(network.dtype).removeprefix('torch.')}, with no scale for sound. "
            "Feed it from a `python:` function."
        )
