"""A model that listens without a pause. It scores whole recordings, and single clips from a reset."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import soxr
import torch

from harness.acoustics.stream import in_blocks_of
from harness.io.audio import Audio, Samples
from harness.io.code import reporting_faults
from harness.models.adapters import Backend, Listener
from harness.models.context import floor_noise
from harness.models.model import Model
from harness.models.outputs import Rows, as_rows, joined, require_finite, two_classes
from harness.models.spec import ModelSpec
from harness.models.stream import ChunkScores

SAMPLES_AT_ONCE = 2**18
WINDOWS_AT_ONCE = 128


class StreamingModel(Model):
    """As a `Model`, it has two labels: the wake word's for a clip that wakes it, and `other`."""

    def __init__(self, spec: ModelSpec, backend: Backend) -> None:
        assert spec.stream
        super().__init__(spec, backend)
        self.stream = spec.stream
        self._columns, self.labels = self.labels, spec.stream.labels
        if self._columns and self.stream.label not in self._columns:
            raise spec.fault(
                f"has no label `{self.stream.label}`. Its labels are {', '.join(self._columns)}."
            )
        self._listener = backend.listener or self._sliding_window()
        self._lead_in = self.stream.chunks_in(self.stream.memory_s, self.sample_rate)
        self._gives_scores = True

    def listen(self, blocks: Iterable[Audio]) -> ChunkScores:
        """The score of each whole chunk of one recording, which comes in blocks of any size."""
        size = self.stream.chunk_samples
        pieces = in_blocks_of(_resampled(blocks, self.sample_rate), max(SAMPLES_AT_ONCE // size, 1) * size)
        return self._streamed(_as_chunks(piece, size) for piece in pieces)

    def raw(self, clips: torch.Tensor) -> Rows:
        """Scores for `labels`, from each clip's highest score when it is streamed from a reset."""
        if self.spec.has_context:
            return self._verdicts(map(self._as_cut, clips.cpu().numpy()))
        return self.amid(clips, list(clips))

    def amid(self, clips: torch.Tensor, sources: Sequence[torch.Tensor]) -> torch.Tensor:
        """Like `raw`, with each clip heard amid the noise floor of its own one of `sources`."""
        return self._verdicts(
            map(self._surrounded, clips.cpu().numpy(), (row.cpu().numpy() for row in sources))
        )

    def answer(self, label: str) -> str | int:
        return super().answer(self.stream.label_of(label))

    @cached_property
    def heard_samples(self) -> int | None:
        return None

    def _try_in_company(self, clip: torch.Tensor, label: str) -> None:
        self.raw(clip.flip(1))
        if self.predict(clip) != [label]:
            raise self.spec.unrepeatable("another label after another clip")

    def _measure_hearing(self, longest: torch.Tensor, *, gives_numbers: bool) -> None:
        """A stream is heard to its end."""

    def _as_cut(self, clip: Samples) -> tuple[Samples, int]:
        """The chunks of a clip that holds its own context, and how many of them only lead in."""
        size = self.stream.chunk_samples
        chunks = _as_chunks(np.pad(clip, (0, max(size - len(clip), 0))), size)
        # A probe may move the clip within its context, so only half of the lead-in is set aside.
        return chunks, min(self._lead_in // 2, len(chunks) - 1)

    def _surrounded(self, clip: Samples, source: Samples) -> tuple[Samples, int]:
        """The chunks of a bare clip amid the noise floor of `source`, and how many of them only lead in."""
        size, heard_s = self.stream.chunk_samples, len(clip) / self.sample_rate + self.stream.max_latency_s
        count = self._lead_in + self.stream.chunks_in(heard_s, self.sample_rate)
        before, after = np.split(floor_noise(source, count * size - len(clip)), [self._lead_in * size])
        return _as_chunks(np.concatenate([before, clip, after]), size), self._lead_in

    def _verdicts(self, streams: Iterable[tuple[Samples, int]]) -> torch.Tensor:
        peaks = torch.tensor([self._peak(*stream) for stream in streams], dtype=torch.float64)
        return two_classes(peaks, self.stream.threshold).to(self.device)

    def _peak(self, chunks: Samples, lead_in: int) -> float:
        unread = max(lead_in - self.stream.average_chunks + 1, 0)
        return float(self._streamed([chunks[unread:]], chunks[:unread])[lead_in - unread :].max())

    def _streamed(self, pieces: Iterable[Samples], lead_in: Samples | None = None) -> ChunkScores:
        """The scores of consecutive `[chunks, samples]`, after a reset and any lead-in."""
        self._ask_listener(self._listener.reset)
        if lead_in is not None and len(lead_in):
            self._ask_listener(self._listener.pass_over, lead_in.copy())
        scores = np.concatenate([np.zeros(0), *(self._scores(piece) for piece in pieces if len(piece))])
        if (count := self.stream.average_chunks) > 1 and len(scores):
            return np.convolve(scores, np.ones(count))[: len(scores)] / count
        return scores

    def _scores(self, chunks: Samples) -> ChunkScores:
        rows = as_rows(self.spec, self._ask_listener(self._listener.hear, chunks.copy()))
        if isinstance(rows, list):
            raise self.spec.fault("returned text. With `stream` it must return a score for each chunk.")
        if len(rows) != len(chunks):
            raise self.spec.fault(f"returned {len(rows)} scores for {len(chunks)} chunks.")
        rows = rows.reshape(len(rows), -1).cpu().double()
        if self.stream.softmax:
            if rows.shape[1] == 1:
                raise self.spec.fault("returned one score a chunk. Remove `stream.softmax`.")
            rows = rows.softmax(1)
        scores = rows[:, self._column(rows.shape[1])]
        require_finite(self.spec, scores)
        return scores.numpy().copy()

    def _column(self, width: int) -> int:
        if width == 1:
            return 0
        if self._columns is None or len(self._columns) != width:
            raise self.spec.fault(
                f"returned {width} scores a chunk. List one in `labels` for each, in order, so that "
                f"the score of `{self.stream.label}` can be found."
            )
        return self._columns.index(self.stream.label)

    def _ask_listener(self, method: Callable[..., Any], *chunks: Samples) -> Any:
        with reporting_faults(f"The model {self.spec.name} failed on a stream"), torch.no_grad():
            return method(*chunks)

    def _sliding_window(self) -> Listener:
        if not self.input_samples:
            raise self.spec.fault(
                "keeps no state from chunk to chunk. Give it a method `reset()`, or set `input_samples` "
                "to the window of the latest audio that it should score."
            )
        if self.input_samples < self.stream.chunk_samples:
            raise self.spec.fault(
                f"takes {self.input_samples} samples, so it would miss a part of each chunk. "
                "Lower `stream.chunk_samples`."
            )
        return _SlidingWindow(super().raw, self.input_samples, self._backend.reset)


class _SlidingWindow(Listener):
    """A model of clips, which is asked after each chunk about the latest `length` samples."""

    def __init__(
        self, classify: Callable[[torch.Tensor], Rows], length: int, clear_state: Callable[[], None] | None
    ) -> None:
        self._classify, self._length, self._clear_state = classify, length, clear_state

    def reset(self) -> None:
        if self._clear_state:
            self._clear_state()
        self._latest = torch.zeros(self._length)

    def hear(self, chunks: Samples) -> Rows:
        return joined([self._classify(some) for some in self._windows(chunks).split(WINDOWS_AT_ONCE)])

    def pass_over(self, chunks: Samples) -> None:
        if self._clear_state:
            self.hear(chunks)
        else:
            self._windows(chunks)

    def _windows(self, chunks: Samples) -> torch.Tensor:
        heard = torch.cat([self._latest, torch.from_numpy(chunks).flatten()])
        self._latest = heard[-self._length :]
        return heard.unfold(0, self._length, chunks.shape[1])[1:]


def _as_chunks(samples: Samples, size: int) -> Samples:
    return samples[: len(samples) // size * size].reshape(-1, size)


def _resampled(blocks: Iterable[Audio], sample_rate: int) -> Iterator[Samples]:
    resampler = None
    for block in blocks:
        samples = np.asarray(block.samples, np.float32)
        if block.sample_rate != sample_rate:
            resampler = resampler or soxr.ResampleStream(block.sample_rate, sample_rate, 1)
            samples = resampler.resample_chunk(samples)
        yield samples
    if resampler:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)
