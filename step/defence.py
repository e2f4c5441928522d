"""Runs a user's own defence, so that its scores can be compared with those of the built-in methods.

A defence scores one clip in each call, and meets the same random numbers for every clip. That gives each clip
its own count of queries, and a score that depends on neither its batch nor the order.
"""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from step.clips import CheckedClip
from step.model import Label, Model, checked_output, has_scores, labels_in
from step.prober import Prober
from step.scorer import ClipScore, checked_scores

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)


class Defence(Protocol):
    """A detector of your own. It is built as `Defence(model, sample_rate)`, and clips are 1-D CPU tensors."""

    def fit(self, clips: list[Tensor]) -> object:
        """Learn from benign clips."""

    def score(self, clips: list[Tensor]) -> Iterable[float]:
        """One number for each clip, higher for more suspicious."""


DefenceFactory = Callable[[Model, int], Defence]


class DefenceScorer:
    """Builds a defence, fits it on `clips`, and stands between it and the model."""

    def __init__(
        self, factory: DefenceFactory, prober: Prober, max_queries: int | None, clips: Iterable[CheckedClip]
    ) -> None:
        self.prober, self.max_queries = prober, max_queries
        self.reads_scores = False
        self._clip: CheckedClip | None = None
        self._label: Label | None = None
        self._queries = 0
        with _seeded(prober.seed), torch.enable_grad():
            self.defence = factory(self._ask, prober.sample_rate)
            if not all(callable(getattr(self.defence, name, None)) for name in ("fit", "score")):
                raise ValueError(
                    f"The defence is a {type(self.defence).__name__}. It needs fit(clips) and score(clips)."
                )
            self.defence.fit([clip.samples for clip in clips])
        attributes = getattr(self.defence, "__dict__", {})
        self._generators = {name: each for name, each in attributes.items() if isinstance(each, GENERATORS)}

    def length_of(self, clip: CheckedClip) -> int:
        return len(clip)

    def score(self, clips: list[CheckedClip]) -> list[ClipScore]:
        return [self._score_one(clip) for clip in clips]

    def _score_one(self, clip: CheckedClip) -> ClipScore:
        self._clip, self._label, self._queries = clip, None, 0
        if self._generators:
            vars(self.defence).update(deepcopy(self._generators))
        with _seeded(self.prober.seed), torch.enable_grad():
            scores = self.defence.score([clip.samples.clone()])
        (score,) = checked_scores(scores, [clip])
        if self._label is None:
            self._count(1)
            self._label = self.prober.labels_of([clip])[clip.index]
        return ClipScore(self._label, score, self._queries, [])

    def _count(self, queries: int) -> None:
        self._queries += queries
        if self._clip and self.max_queries and self._queries > self.max_queries:
            raise ValueError(
                f"The defence needs more than max_queries ({self.max_queries}) for a clip, with the query "
                "for the clip's own label. Raise max_queries."
            )

    def _ask(self, clips: Any) -> Any:
        """The model as the defence sees it. If it is asked about the clip itself, that gives the label."""
        batch = torch.stack([torch.as_tensor(clip) for clip in clips]).float()
        if batch.ndim != 2:
            raise ValueError(f"The defence gave the model shape {list(batch.shape)}. Give [batch, samples].")
        self._count(len(batch))
        with torch.set_grad_enabled(batch.requires_grad):
            output = self.prober.model(batch.to(self.prober.device, copy=True))
        labels = labels_in(checked_output(output, len(batch)))
        if self.prober.labels_only and has_scores(output):
            output = torch.tensor(labels)
        self.reads_scores |= has_scores(output)
        for row, label in zip(batch, labels, strict=True):
            if self._clip and torch.equal(row.cpu(), self._clip.samples):
                self._label = label
        return output.cpu() if isinstance(output, Tensor) else output


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch's CPU, and restore them afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
