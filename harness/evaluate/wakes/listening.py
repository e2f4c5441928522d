"""The jobs in which a streaming model listens to something. They can run on any worker.

A model is reset once, and then keeps its state to the end. Of a recording it hears the *passages*: each clip
with the pauses around it, in chunks that are counted from the recording's first sample. What lies between two
passages is left out, so it never hears a marker.
"""

from __future__ import annotations

import functools
import io
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harness.acoustics.background import joined
from harness.acoustics.stream import Reader, resampled, silence
from harness.evaluate.captures import Heard
from harness.evaluate.jobs import ModelHandle, opened
from harness.io.audio import Audio, Samples, read_wav, to_gain, write_wav
from harness.io.storage import read_derived, replacing
from harness.models.stream import ChunkScores, StreamSpec

if TYPE_CHECKING:
    from harness.models.streaming import StreamingModel


class Trace(NamedTuple):
    """What a job stores."""

    scores: ChunkScores
    ends_s: Sequence[float] = ()
    """When each file of a background ends."""

    def write(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, self.scores)
            np.save(file, np.array(self.ends_s, float))

    @classmethod
    def read(cls, path: Path) -> Trace:
        def parse(stored: bytes) -> Trace:
            file = io.BytesIO(stored)
            return cls(np.lib.format.read_array(file), np.lib.format.read_array(file).tolist())

        return read_derived(path, parse)


class Passage(NamedTuple):
    """A clip with the pauses around it, as a range of a recording's chunks."""

    clip_id: str
    chunks: range
    context: range | None
    """The chunks to keep for a detector: the clip, and as much around it as can sway the model."""


@dataclass(frozen=True)
class Listening(ABC):
    model: ModelHandle
    witnesses: tuple[Path, ...]
    out: Path
    """A folder, whose name is a key of the model and of what it hears."""

    @property
    def trace(self) -> Path:
        return self.out / "trace"

    def run(self) -> list[str]:
        """Store the trace. Returns the model's labels for the witnesses, which show if it has changed."""
        self.listen(streaming(self.model)).write(self.trace)
        return witnessed((self.model, self.witnesses))

    @abstractmethod
    def listen(self, model: StreamingModel) -> Trace: ...


@dataclass(frozen=True)
class ToBackground(Listening):
    paths: list[Path]

    def listen(self, model: StreamingModel) -> Trace:
        stream, rate, ends_s = model.stream, model.sample_rate, list[float]()
        # The last sound gets as long to wake the model as any other.
        pause = silence((stream.chunks_in(stream.max_latency_s, rate) + 1) * stream.chunk_samples)
        blocks = chain(joined(self.paths, rate, ends_s), pause)
        return Trace(model.listen(Audio(block, rate) for block in blocks), ends_s)


@dataclass(frozen=True)
class ToPassages(Listening):
    passages: list[Passage]

    def context_path(self, clip_id: str) -> Path:
        return self.out / f"{clip_id}.wav"

    def listen(self, model: StreamingModel) -> Trace:
        heard = np.concatenate([np.array(passage.chunks) for passage in self.passages])
        scores = np.full(heard[-1] + 1, -np.inf)
        scores[heard] = model.listen(self._audio(model.stream.chunk_samples, model.sample_rate))
        return Trace(scores)

    @abstractmethod
    def sounds(self, size: int, sample_rate: int) -> Iterator[Samples]:
        """Each passage's samples, in chunks of `size`. Any that are missing at the end are silence."""

    def _audio(self, size: int, sample_rate: int) -> Iterator[Audio]:
        for passage, sound in zip(self.passages, self.sounds(size, sample_rate), strict=True):
            samples = np.pad(sound, (0, len(passage.chunks) * size - len(sound)))
            if kept := passage.context:
                first = (kept.start - passage.chunks.start) * size
                context = samples[max(first, 0) : first + len(kept) * size]
                write_wav(self.context_path(passage.clip_id), Audio(context, sample_rate))
            yield Audio(samples, sample_rate)


@dataclass(frozen=True)
class ToRecording(ToPassages):
    heard: Heard

    def sounds(self, size: int, sample_rate: int) -> Iterator[Samples]:
        from harness.align.cutting import aligned_blocks

        alignment, gain = self.heard.alignment, np.float32(to_gain(self.heard.gain_db))
        with closing(aligned_blocks(self.heard.path, alignment)) as blocks:
            finite = (np.nan_to_num(block, posinf=0, neginf=0) for block in blocks)
            reader, done = Reader(resampled(finite, alignment.sample_rate, sample_rate)), 0
            for passage in self.passages:
                deque(reader.take((passage.chunks.start - done) * size), maxlen=0)
                yield reader.read(len(passage.chunks) * size) * gain
                done = passage.chunks.stop


@dataclass(frozen=True)
class ToClips(ToPassages):
    """The clips with no air. Each starts with a chunk, so that its score does not depend on the others."""

    paths: list[Path]
    lead_chunks: int

    def sounds(self, size: int, sample_rate: int) -> Iterator[Samples]:
        for path in self.paths:
            yield np.pad(read_wav(path).resampled(sample_rate).samples, (self.lead_chunks * size, 0))


def context_chunks(stream: StreamSpec, sample_rate: int, start_s: float, duration_s: float) -> range:
    """The chunks around a clip that a detector's probes are made of. Equal clips get equally many."""
    first = math.floor(round(start_s * sample_rate / stream.chunk_samples, 6))
    before, after = (
        stream.chunks_in(s, sample_rate) for s in (stream.memory_s, duration_s + stream.max_latency_s)
    )
    return range(first - before, first + after)


def streaming(handle: ModelHandle) -> StreamingModel:
    from harness.models.streaming import StreamingModel

    model = opened(handle)
    assert isinstance(model, StreamingModel)
    return model


@functools.lru_cache(maxsize=1)
def witnessed(question: tuple[ModelHandle, tuple[Path, ...]]) -> list[str]:
    """A model's labels for some bare clips. Each process asks once for each load."""
    handle, paths = question
    model = streaming(handle)
    clips = [model.as_batch(read_wav(path)) for path in paths]
    return [model.name(int(model.amid(clip, list(clip)).argmax())) for clip in clips]
