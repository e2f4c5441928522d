"""The front ends of two open wake-word engines, so that their model files stream as they do in the engines.

openWakeWord is by David Scripka, and microWakeWord by Kevin Ahrendt.
"""

from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from harness.errors import InputError, import_extra
from harness.io.audio import Samples
from harness.models.adapters import Backend, Listener
from harness.models.features import FRONT_END_HZ, openwakeword_files
from harness.models.graphs import Graph
from harness.models.graphs.layout import Layout
from harness.models.graphs.network import Network, as_pcm
from harness.models.outputs import Rows, joined
from harness.models.spec import ModelSpec

HOP = 160


def from_engine(spec: ModelSpec, read: Callable[[ModelSpec, Path], Graph]) -> Backend:
    """The model at `spec.path` behind the front end that `spec.features` names. `read` opens a graph."""
    assert spec.path
    graph = read(spec, spec.path)
    listener: Listener
    if spec.features == "openwakeword":
        plain = spec.model_copy(update={"stream": None, "output": None, "input_shape": None})
        mel, embed = (Network(plain, read(plain, file)) for file in openwakeword_files(spec.path))
        listener = _OpenWakeWord(spec, Network(spec, graph), mel, embed)
    else:
        listener = _MicroWakeWord(spec, Network(spec, graph))
    return Backend(_no_clips, processor=graph.processor, sample_rate=FRONT_END_HZ, listener=listener)


class _OpenWakeWord(Listener):
    """Each chunk adds 8 mel frames. The last 76 give an embedding, and the last few embeddings a score."""

    CHUNK, OVERLAP = 8 * HOP, 3 * HOP
    FRAMES, BANDS, EMBEDDING = 76, 32, 96
    MUTE_CHUNKS = 5

    def __init__(self, spec: ModelSpec, network: Network, mel: Network, embed: Network) -> None:
        self._network, self._mel, self._embed = network, mel, embed
        self._layout = _layout(spec, network, self.EMBEDDING)
        _require_chunk(spec, self.CHUNK)
        self._blank = self._embedding(self._frames(torch.zeros(FRONT_END_HZ))[: self.FRAMES])

    def reset(self) -> None:
        self._heard, self._overlap = 0, torch.zeros(0)
        self._spectra = torch.ones(self.FRAMES, self.BANDS)
        self._embeddings = deque([self._blank] * (self._layout.length or 0), self._layout.length)

    def hear(self, chunks: Samples) -> Rows:
        rows = []
        for chunk in as_pcm(torch.from_numpy(chunks)).float():
            self._embeddings.append(self._embedding(self._advance(chunk)))
            row = torch.as_tensor(
                self._network.row(self._layout.shaped(torch.stack([*self._embeddings])[None]))
            )
            rows.append(row if self._heard > self.MUTE_CHUNKS else torch.zeros_like(row))
        return torch.cat(rows)

    def pass_over(self, chunks: Samples) -> None:
        for left, chunk in zip(
            range(len(chunks), 0, -1), as_pcm(torch.from_numpy(chunks)).float(), strict=True
        ):
            spectra = self._advance(chunk)
            if left < len(self._embeddings):
                self._embeddings.append(self._embedding(spectra))

    def _advance(self, chunk: torch.Tensor) -> torch.Tensor:
        # The mel graph floors its output below its own peak, so chunks cannot share a call.
        frames = self._frames(torch.cat([self._overlap, chunk]))
        self._heard, self._overlap = self._heard + 1, chunk[-self.OVERLAP :]
        self._spectra = torch.cat([self._spectra, frames])[-self.FRAMES :]
        return self._spectra

    def _frames(self, samples: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self._mel(samples[None])).reshape(-1, self.BANDS) / 10 + 2

    def _embedding(self, spectra: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self._embed(spectra[None, :, :, None])).flatten()


class _MicroWakeWord(Listener):
    """TensorFlow's front end for microcontrollers, before a graph that keeps its own state."""

    BANDS = 40

    def __init__(self, spec: ModelSpec, network: Network) -> None:
        self._network, self._layout = network, _layout(spec, network, self.BANDS)
        self._stride = self._layout.length or 0
        _require_chunk(spec, self._stride * HOP)
        self._new_front_end = import_extra("pymicro_features", "tflite").MicroFrontend

    def reset(self) -> None:
        self._network.reset()
        self._front_end = self._new_front_end()
        self._waiting: list[list[float]] = []

    def hear(self, chunks: Samples) -> Rows:
        rows: list[Rows] = []
        for chunk in as_pcm(torch.from_numpy(chunks)).numpy().reshape(len(chunks), -1, HOP):
            self._waiting += filter(
                None, (self._front_end.process_samples(hop.tobytes()).features for hop in chunk)
            )
            if len(self._waiting) < self._stride:
                rows.append(torch.zeros(1, 1))
                continue
            frames, self._waiting = self._waiting[: self._stride], self._waiting[self._stride :]
            rows.append(
                self._network.row(self._layout.shaped(torch.from_numpy(np.array([frames], np.float32))))
            )
        return joined(rows)


def _layout(spec: ModelSpec, network: Network, size: int) -> Layout:
    layout = Layout.of_features(spec.name, network.shape or [None] * 3, size, "frames_first")
    if not layout.length:
        raise spec.fault("does not say how many frames it takes. Set `input_shape`.")
    return layout


def _require_chunk(spec: ModelSpec, samples: int) -> None:
    if spec.stream and spec.stream.chunk_samples != samples:
        raise InputError(f"stream.chunk_samples: {spec.name} scores every {samples} samples. Set it to that.")


def _no_clips(clips: torch.Tensor) -> None:
    raise NotImplementedError("An engine's model only listens to streams.")
