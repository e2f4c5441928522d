"""The entry point: fit a method on benign reference clips, then score and flag new ones."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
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
from step.clips import Clip, Waveform, check_clip, equal_length_groups
from step.method import Flags, Floats, Method, Responses
from step.model import Differs, Label, Model, batch_samples, device_of, keep_freed_memory
from step.paper import Paper
from step.prober import Prober
from step.sequential import Sequential
from step.threshold import MIN_FITTING, calibrate, min_held_out, min_reference, split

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
        method: one of `step.METHODS`.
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
        method: str = "step",
        false_alarm_rate: float = 0.05,
        seed: int = 0,
        max_queries: int | None = None,
        device: str | torch.device | None = None,
        differs: Differs | None = None,
        answers: MutableMapping[str, str] | None = None,
    ) -> None:
        if not callable(model):
            raise ValueError(f"The model is a {type(model).__name__}. Give a function or a torch module.")
        if method not in BY_NAME:
            raise ValueError(f"There is no method {method!r}. Choose from {', '.join(BY_NAME)}.")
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
        self._new_method()
        self._fitted: _Fitted | None = None
        keep_freed_memory()

    @property
    def threshold(self) -> float:
        """A clip is flagged when its score is strictly above this."""
        return self._require_fit().threshold

    @torch.no_grad()
    def fit(
        self,
        reference: Sequence[Waveform],
        *,
        labels: Sequence[Label] | None = None,
        held_out: ArrayLike | None = None,
    ) -> "Detector":
        """Calibrate on benign clips, which should have come through the same channel as those to be tested.

        Args:
            reference: mono clips of any lengths. A lazy sequence is read a few clips at a time.
            labels: the true labels, in the model's own terms. The default method then learns only from clips
                that the model gets right, which matters when the channel itself fires a trigger.
            held_out: for each clip, whether it sets the threshold. The others give the carriers and the
                scorer. By default, `step.threshold.split`.
        """
        method = self._new_method()
        held = self._check_split(len(reference), held_out)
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
        if labels is not None and method.drops_mistakes:
            right = self._labelled_rightly(usable, predicted, labels)

        chosen = right[:MAX_CARRIERS]
        carriers = Carriers.of(
            list(read(chosen)), [predicted[i] for i in chosen], self.sample_rate, self.device
        )
        if method.learns:
            respond = partial(
                self._prober.respond, method=method, carriers=carriers, wanted=lambda r: ~r.asked
            )
            parts, order = [], []
            for group in self._groups(read(usable)):
                parts.append(respond(group, labels=[predicted[clip.index] for clip in group]))
                order += [clip.index for clip in group]
            method.fit(Responses.joined(parts), np.isin(order, right))
        scores = [
            method.score(self._prober.respond(group, method, carriers, method.wanted))
            for group in self._groups(read(np.flatnonzero(held).tolist()))
        ]
        self._fitted = _Fitted(method, carriers, calibrate(np.concatenate(scores), self.false_alarm_rate))
        return self

    @torch.no_grad()
    def detect(self, clips: Iterable[Waveform]) -> Result:
        """Score mono clips of any lengths. A clip's result does not depend on the others, or on the order."""
        fitted = self._require_fit()
        method = fitted.method
        names = np.array([probe.name for probe in method.probes], dtype=object)
        rows: dict[int, tuple[Label, float, int, list[str]]] = {}
        for group in self._groups(check_clip(clip, index) for index, clip in enumerate(clips)):
            responses = self._prober.respond(group, method, fitted.carriers, method.wanted)
            scores, queries = method.score(responses), 1 + responses.asked.sum(1)
            for row, clip in enumerate(group):
                flipped = names[responses.flipped[row]].tolist()
                rows[clip.index] = responses.labels[row], scores[row], queries[row], flipped
        ordered = [rows[index] for index in range(len(rows))]
        scores = np.array([score for _, score, _, _ in ordered], dtype=float)
        return Result(
            label=[label for label, *_ in ordered],
            score=scores,
            flagged=scores > fitted.threshold,
            queries=np.array([spent for _, _, spent, _ in ordered], dtype=np.int64),
            flipped=[flips for *_, flips in ordered],
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file. It holds some reference audio, and nothing of the model."""
        fitted = self._require_fit()
        settings = ("sample_rate", "method", "false_alarm_rate", "seed", "max_queries")
        state = {
            "settings": {name: getattr(self, name) for name in settings},
            "fitted": fitted.method.fitted,
            "threshold": fitted.threshold,
            "carriers": {"digests": fitted.carriers.digests, "labels": fitted.carriers.labels},
        }
        saving.write(Path(path), state, fitted.carriers.samples)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: Model, **options: Any) -> "Detector":
        """Open a saved detector for the model it was fitted on. Options: `device`, `differs`, `answers`."""
        state, samples = saving.read(Path(path))
        if fixed := sorted(options.keys() & state["settings"].keys()):
            raise ValueError(f"The threshold depends on {', '.join(fixed)}. To change that, fit again.")
        detector = cls(model, **state["settings"], **options)
        method = detector._new_method()
        method.fitted = state["fitted"]
        carriers = Carriers(samples.to(detector.device), **state["carriers"])
        detector._fitted = _Fitted(method, carriers, state["threshold"])
        return detector

    def _new_method(self) -> Method:
        method = BY_NAME[self.method]()
        if self.max_queries is not None:
            method.limit(self.max_queries)
        return method

    def _require_fit(self) -> "_Fitted":
        if self._fitted is None:
            raise ValueError("This detector is not fitted. Call fit(reference) first.")
        return self._fitted

    def _groups(self, clips: Iterable[Clip]) -> Iterator[list[Clip]]:
        return equal_length_groups(clips, batch_samples(self.device))

    def _check_split(self, n: int, held_out: ArrayLike | None) -> Flags:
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
    method: Method
    carriers: Carriers
    threshold: float


def _whole(name: str, value: Any, *, least: int) -> int:
    if not isinstance(value, int | float | np.integer | np.floating) or value % 1 or value < least:
        raise ValueError(f"{name} is {value!r}. Give a whole number, at least {least}.")
    return int(value)
