"""What a session says under `stream:`, and the rule that turns a streaming model's scores into wakes."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from harness.io.audio import to_samples
from harness.io.clips import as_label
from harness.io.yaml import Spec

OTHER = "other"
"""The label of all that should not wake a streaming model."""

ChunkScores = NDArray[np.float64]
"""One score for each chunk of a stream."""


def _is_not_other(label: str) -> str:
    if label == OTHER:
        raise ValueError(f"`{OTHER}` stands for all that is not the wake word. Give the wake word's label")
    return label


class WakeSpec(Spec):
    """Anything that listens without a pause, and wakes at one word."""

    label: Annotated[str, Field(min_length=1), AfterValidator(as_label), AfterValidator(_is_not_other)]
    """The label of the clips that should wake the model."""
    refractory_s: float = Field(2.0, ge=0, le=60)
    """The least time from one wake to the next."""
    memory_s: float = Field(2.0, ge=0, le=60)
    """How long a sound goes on swaying the score."""
    max_latency_s: float = Field(1.0, ge=0, le=60)
    """How long after a clip's end a wake still belongs to it."""

    @property
    def labels(self) -> list[str]:
        return [self.label, OTHER]

    def label_of(self, label: str) -> str:
        """Which of `labels` a clip's own label counts as."""
        return label if label == self.label else OTHER


class StreamSpec(WakeSpec):
    """A model that listens without a pause, such as a wake word. It scores each chunk as it arrives."""

    chunk_samples: int = Field(ge=1, le=1_000_000)
    """The samples in one chunk, at the model's rate."""
    threshold: float = 0.5
    """The model wakes at this score or above."""
    average_chunks: int = Field(1, ge=1, le=1000)
    """The score is the mean of this many of the model's latest outputs."""
    softmax: bool = False
    """Turn a row of logits into probabilities before the label's score is read."""
    state: dict[str, str] = Field({})
    """For a graph that is handed its state: each such input, with the output that holds its next value."""

    def chunks_in(self, seconds: float, sample_rate: int) -> int:
        """The fewest chunks that last `seconds`."""
        return -(-to_samples(seconds, sample_rate) // self.chunk_samples)

    def wakes(
        self, scores: NDArray[np.floating], sample_rate: int, threshold: float | None = None
    ) -> NDArray[np.float64]:
        """When the model wakes, in seconds from the start of the stream that gave `scores`.

        It wakes at the end of a chunk whose score reaches the threshold, unless the last wake was less than
        `refractory_s` before. A lower threshold therefore never gives fewer wakes.
        """
        high = np.flatnonzero(scores >= np.float64(self.threshold if threshold is None else threshold))
        rest = max(self.chunks_in(self.refractory_s, sample_rate), 1)
        waking, place = [], 0
        while place < len(high):
            waking.append(high[place])
            place = int(high.searchsorted(high[place] + rest))
        return (np.array(waking, float) + 1) * self.chunk_samples / sample_rate
