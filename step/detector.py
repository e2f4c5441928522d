"""The entry point: fit a method on benign reference clips, then score and flag new ones."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from step import saving
from step.baselines import Neo, ScaleUp, Strip, TeCo
from step.carriers import MAX_CARRIERS, Carriers
from step.catalog import DEFAULT_METHOD
from step.clips import Clip, Waveform, check_clip, equal_length_groups
from step.defence import DefenceFactory, DefenceScorer
from step.method import Flags, Floats, Method
from step.model import Differs, Label, Model, batch_samples, device_of, keep_freed_memory
from step.paper import Paper
from step.prober import Prober
from step.scorer import ClipScore, MethodScorer, Scorer
from step.sequential import Sequential
from step.threshold import MIN_FITTING, calibrate, effective_size, min_held_out, min_reference, split

BY_NAME: dict[str, Callable[[], Method]] = {
    "step": Sequential,
    "paper": Paper,
    "step-p": partial(Paper, breaking=False),
    "step-b": partial(Paper, preserving=False),
    "strip": Strip,
    "scale-up": ScaleUp,
    "neo": Neo,
    "teco": TeCo,
}


@dataclass(frozen=True, eq=False)
class Result:
    """One entry for each clip, in the order given."""

    label: list[Label]
    """The model's answer for the clip as it is."""
    score: Floats
    """Higher is more suspicious."""
    flagged: Flags
    """Whether the score is above the detector's threshold."""
    queries: NDArray[np.int64]
    """The queries that the method needed, cached or not, the unperturbed one included."""
    flipped: list[list[str]]
    """The names of the probes that changed the label."""


class Detector:
    """Flags clips on which a model behaves as if they carried a backdoor trigger.

    Args:
        model: maps float32 `[batch, samples]` to labels, or to scores `[batch, classes]`. A torch module is
            put in evaluation mode, since dropout and batch statistics would make its answers vary.
        sample_rate: of the clips, which is the rate that the model takes.
        method: a name from `step.METHODS`, a `step.Method` object, or a `step.Defence` of your own, given as
            a class or function that is called with `(model, sample_rate)`.
        false_alarm_rate: the share of benign clips to flag, at most and on average.
        seed: decides the split of the reference, the noise and the carriers.
        max_queries: the most queries to spend on a clip, the unperturbed one included.
        device: where probes are made and handed to the model. By default, where its weights are.
        differs: `differs(label, answer)` says whether an answer counts as a flip. By default, `!=`.
        answers: a cache of this one model's answers, such as a dict or a shelf. Detectors may share it.
    """

    def __init__(
        self,
        model: Model,
        sample_rate: int,
        *,
        method: str | Method | DefenceFactory = DEFAULT_METHOD,
        false_alarm_rate: float = 0.05,
        seed: int = 0,
        max_queries: int | None = None,
        device: str | torch.device | None = None,
        differs: Differs | None = None,
        answers: MutableMapping[str, str] | None = None,
    ) -> None:
        if not callable(model):
            raise ValueError(f"The model is a {type(model).__name__}. Give a function or a torch module.")
        min_held_out(false_alarm_rate)
        self.method = method
        self.false_alarm_rate = float(false_alarm_rate)
        self.sample_rate = _whole("sample_rate", sample_rate, least=1)
        self.seed = _whole("seed", seed, least=0)
        self.max_queries = None if max_queries is None else _whole("max_queries", max_queries, least=2)
        self.device = device_of(model) if device is None else torch.device(device)
        if isinstance(model, torch.nn.Module):
            model.eval()
        self._prober = Prober(
            model, self.sample_rate, self.seed, self.device, differs or operator.ne, answers
        )
        self._method = _method_or_defence(method, self.max_queries)
        self.notes: dict[str, str] = {}
        self._fitted: _Fitted | None = None
        keep_freed_memory()

    @property
    def threshold(self) -> float:
        """A clip is flagged when its score is strictly above this."""
        return self._require_fit().threshold

    @property
    def suspects(self) -> list[int]:
        """The indices of the reference clips that were set aside as probably triggered."""
        self._require_fit()
        return []

    @property
    def reads_scores(self) -> bool:
        """Whether the method was given the model's scores, and not only its labels."""
        if isinstance(self._method, Method):
            return self._method.reads_entropy
        return self._require_fit().scorer.reads_scores

    @property
    def can_save(self) -> bool:
        """Whether `save` works. It does for the built-in methods, since a saved file never holds code."""
        return isinstance(self.method, str)

    @torch.no_grad()
    def fit(
        self,
        reference: Sequence[Waveform],
        *,
        labels: Sequence[Label] | None = None,
        held_out: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> "Detector":
        """Calibrate on benign clips, which should have come through the same channel as those to be tested.

        Args:
            reference: mono clips of any lengths. A lazy sequence is read a few clips at a time.
            labels: the true labels, in the model's own terms. The default method then learns only from clips
                that the model gets right, which matters when the channel itself fires a trigger.
            held_out: for each clip, whether it sets the threshold. The others give the carriers and the
                scorer. By default, `step.threshold.split`.
            weights: for each clip, how much it counts towards the threshold. Use them when the clips to be
                tested have another mix of labels than the reference.
        """
        method = deepcopy(self._method) if isinstance(self._method, Method) else self._method
        weights = np.ones(len(reference)) if weights is None else np.asarray(weights, dtype=float)
        held = self._check_split(len(reference), held_out, weights)
        if labels is not None and len(labels) != len(reference):
            raise ValueError(f"There are {len(labels)} labels for {len(reference)} clips. Give one for each.")

        def read(indices: Iterable[int]) -> Iterator[Clip]:
            return (check_clip(reference[index], index) for index in indices)

        predicted: dict[int, Label] = {}
        audible: dict[int, str] = {}
        for group in self._groups(read(np.flatnonzero(~held).tolist())):
            predicted.update(zip((clip.index for clip in group), self._prober.labels(group), strict=True))
            audible.update((clip.index, clip.digest) for clip in group if clip.samples.any())
        # In the order of their hashes, which is a random draw that the order of the clips cannot change.
        fitting = sorted({digest: index for index, digest in audible.items()}.items())
        usable = [index for _, index in fitting]
        if len(usable) < 2:
            raise ValueError("The reference clips are silent or all the same. Give different, real speech.")
        right = usable
        scorer: Scorer
        if isinstance(method, Method):
            if labels is not None and method.drops_mistakes:
                right = self._labelled_rightly(usable, predicted, labels)
            chosen = right[:MAX_CARRIERS]
            carriers = Carriers.of(
                list(read(chosen)), [predicted[i] for i in chosen], self.sample_rate, self.device
            )
            scorer = MethodScorer(method, self._prober, carriers)
            scorer.fit(self._groups(read(usable)), predicted, right)
        else:
            scorer = DefenceScorer(method, self._prober, self.max_queries, read(sorted(usable)))
        scores = [row.score for row in self._score(scorer, read(np.flatnonzero(held).tolist()))]
        self._fitted = _Fitted(scorer, calibrate(scores, self.false_alarm_rate, weights[held]))
        return self

    @torch.no_grad()
    def detect(self, clips: Iterable[Waveform]) -> Result:
        """Score mono clips of any lengths. A clip's result does not depend on the others, or on the order."""
        fitted = self._require_fit()
        rows = self._score(fitted.scorer, (check_clip(clip, index) for index, clip in enumerate(clips)))
        scores = np.array([row.score for row in rows], dtype=float)
        return Result(
            label=[row.label for row in rows],
            score=scores,
            flagged=scores > fitted.threshold,
            queries=np.array([row.queries for row in rows], dtype=np.int64),
            flipped=[row.flipped for row in rows],
        )

    def save(self, path: str | os.PathLike[str], notes: dict[str, str] | None = None) -> None:
        """Write one safetensors file. It holds some reference audio, and nothing of the model."""
        fitted = self._require_fit()
        if not self.can_save or not isinstance(scorer := fitted.scorer, MethodScorer):
            raise ValueError(
                "Only a built-in method can be saved, since the file holds no code. Fit yours again."
            )
        settings = ("sample_rate", "method", "false_alarm_rate", "seed", "max_queries")
        state = {
            "settings": {name: getattr(self, name) for name in settings},
            "fitted": scorer.method.fitted,
            "threshold": fitted.threshold,
            "carriers": {"digests": scorer.carriers.digests, "labels": scorer.carriers.labels},
            "notes": self.notes | (notes or {}),
        }
        saving.write(Path(path), state, scorer.carriers.samples)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], model: Model, *, verify: bool = True, **options: Any
    ) -> "Detector":
        """Open a saved detector for the model it was fitted on. Options: `device`, `differs`, `answers`."""
        state, samples = saving.read(Path(path))
        if fixed := sorted(options.keys() & state["settings"].keys()):
            raise ValueError(f"The threshold depends on {', '.join(fixed)}. To change that, fit again.")
        detector = cls(model, **state["settings"], **options)
        detector.notes = state["notes"]
        method = deepcopy(detector._method)
        assert isinstance(method, Method)
        method.fitted = state["fitted"]
        carriers = Carriers(samples.to(detector.device), **state["carriers"])
        detector._fitted = _Fitted(MethodScorer(method, detector._prober, carriers), state["threshold"])
        return detector

    def _score(self, scorer: Scorer, clips: Iterable[Clip]) -> list[ClipScore]:
        """The clips' scores, in the order of their indices."""
        rows: dict[int, ClipScore] = {}
        for group in self._groups(clips):
            rows.update(zip((clip.index for clip in group), scorer.score(group), strict=True))
        return [rows[index] for index in sorted(rows)]

    def _require_fit(self) -> "_Fitted":
        if self._fitted is None:
            raise ValueError("This detector is not fitted. Call fit(reference) first.")
        return self._fitted

    def _groups(self, clips: Iterable[Clip]) -> Iterator[list[Clip]]:
        return equal_length_groups(clips, batch_samples(self.device))

    def _check_split(self, n: int, held_out: ArrayLike | None, weights: Floats) -> Flags:
        held = split(n, self.seed) if held_out is None else np.asarray(held_out)
        if held.shape != (n,) or held.dtype != bool:
            raise ValueError(f"held_out must hold True or False for each of the {n} reference clips.")
        rate = self.false_alarm_rate
        if held.sum() < min_held_out(rate) or n - held.sum() < MIN_FITTING:
            raise ValueError(
                f"Too few reference clips: {held.sum()} of {n} are held out. A false-alarm rate of {rate} "
                f"needs {min_held_out(rate)} held out and {MIN_FITTING} others, which the default split gets "
                f"from {min_reference(rate)} clips. Add clips, or raise the rate."
            )
        if weights.shape != (n,):
            raise ValueError(f"There are {weights.size} weights for {n} clips. Give one for each.")
        if (size := effective_size(weights[held])) < min_held_out(rate):
            raise ValueError(
                f"With these weights, the {held.sum()} held-out clips count as {size:.1f}, and a false-alarm "
                f"rate of {rate} needs {min_held_out(rate)}. Add clips of the kinds that weigh most."
            )
        return held

    def _labelled_rightly(
        self, indices: list[int], predicted: dict[int, Label], labels: Sequence[Label]
    ) -> list[int]:
        """Those of `indices` that the model gets right, or all of them if too few would be left."""
        truth, answer = labels[indices[0]], predicted[indices[0]]
        if isinstance(truth, str) != isinstance(answer, str):
            raise ValueError(
                f"The labels are like {truth!r}, and the model answers like {answer!r}. "
                "Give the labels in the model's own terms."
            )
        right = [index for index in indices if not self._prober.differs(labels[index], predicted[index])]
        return right if len(right) >= MIN_FITTING else indices


@dataclass(frozen=True)
class _Fitted:
    scorer: Scorer
    threshold: float


def _method_or_defence(given: Any, max_queries: int | None) -> Method | DefenceFactory:
    if isinstance(given, type) and issubclass(given, Method):
        given = given()
    if callable(given) and not isinstance(given, Method):
        return given
    if not isinstance(given, Method) and not (isinstance(given, str) and given in BY_NAME):
        raise ValueError(
            f"There is no method {given!r}. Choose from {', '.join(BY_NAME)}, or give a step.Method or the "
            "class of a defence."
        )
    method = BY_NAME[given]() if isinstance(given, str) else deepcopy(given)
    if max_queries is not None:
        method.limit(max_queries)
    return method


def _whole(name: str, value: Any, *, least: int) -> int:
    if not isinstance(value, int | float | np.integer | np.floating) or value % 1 or value < least:
        raise ValueError(f"{name} is {value!r}. Give a whole number, at least {least}.")
    return int(value)
