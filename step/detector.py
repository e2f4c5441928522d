"""The entry point: fit a method on benign reference clips, then score and flag new ones."""

import operator
import os
from collections.abc import Callable, Hashable, Iterable, MutableMapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from step import saving
from step.baselines import Neo, ScaleUp, Strip, TeCo
from step.carriers import Carriers, HashedCarriers
from step.catalog import DEFAULT_METHOD
from step.clips import Waveform, check_clip
from step.defence import DefenceFactory
from step.fingerprint import Fingerprint, mismatch, take_fingerprint
from step.fitting import FitOutcome, ReferenceFit, score_clips
from step.ladder import Ladder
from step.learned import Learned
from step.method import Flags, Floats, Method
from step.model import Differs, Label, Model, device_of, keep_freed_memory
from step.paper import Paper
from step.prober import Prober
from step.scorer import ClipScorer, MethodScorer
from step.sequential import Sequential
from step.threshold import MIN_FITTING, effective_size, min_held_out, min_reference, numbered, split

BY_NAME: dict[str, Callable[[], Method]] = {
    "step": Learned,
    "sequential": Sequential,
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
        false_alarm_rate: the share of benign clips that may be flagged, on average over references.
        seed: decides the split of the reference, the noise and the carriers.
        max_queries: the most queries to spend on a clip, the unperturbed one included.
        mean_queries: what `step` should spend on a benign clip, on average. Fewer cost some accuracy.
        labels_only: hide the model's scores from the method, as the paper's threat model does.
        idle_label: the answer with which the model does nothing, as when a wake word does not wake. Such a
            clip is no attack and is never flagged, so it takes no share of the false alarms.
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
        mean_queries: int | None = None,
        labels_only: bool = False,
        idle_label: Label | None = None,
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
        self.mean_queries = None if mean_queries is None else _whole("mean_queries", mean_queries, least=2)
        self.labels_only = bool(labels_only)
        self.idle_label = idle_label
        self.device = device_of(model) if device is None else torch.device(device)
        if isinstance(model, torch.nn.Module):
            model.eval()
        self._prober = Prober(
            model,
            self.sample_rate,
            self.seed,
            self.device,
            differs or operator.ne,
            answers,
            self.labels_only,
            idle_label,
        )
        self._method = _method_or_defence(method, self.max_queries, self.mean_queries, self.labels_only)
        self.notes: dict[str, str] = {}
        self._fitted: _Fitted | None = None
        keep_freed_memory()

    @property
    def threshold(self) -> float:
        """A clip is flagged when its score is strictly above this."""
        return self._require_fit().outcome.threshold

    @property
    def threshold_range(self) -> tuple[float, float] | None:
        """A 95% interval for the threshold that an endless reference would give. Format 1 has none."""
        ends = self._require_fit().outcome.threshold_range
        return ends and (ends[0], ends[1])

    @property
    def suspects(self) -> list[int]:
        """The indices of the reference clips that probably carry a trigger. Finding them needs `labels`."""
        return list(self._require_fit().outcome.suspects)

    @property
    def reference_spoiled(self) -> bool:
        """Whether too few clips were left without the suspects, so that the threshold had to keep them.

        False alarms are still held to the rate, but the threshold is probably too high to catch that trigger.
        """
        return self._require_fit().outcome.spoiled

    @property
    def reads_scores(self) -> bool:
        """Whether the model's scores count towards a clip's score. `step` decides that when it is fitted."""
        if isinstance(self._method, Method) and not self._method.reads_margins:
            return self._method.reads_entropy
        return self._require_fit().scorer.reads_scores

    @property
    def can_save(self) -> bool:
        """Whether `save` works. It does for the built-in methods, since a saved file never holds code."""
        return isinstance(self.method, str)

    @property
    def holds(self) -> str:
        """A sentence that says what `save` writes, for anyone who might share the file."""
        count, length = self._savable().carriers.samples.shape
        audio = (
            f"{count} reference clips of {length / self.sample_rate:.2g} s each, which anyone can listen to"
        )
        return (
            f"The saved detector holds {audio if count else 'no audio'}. It also holds its settings, its "
            "threshold, and labels and statistics of the reference, but none of the model's weights."
        )

    @torch.no_grad()
    def fit(
        self,
        reference: Sequence[Waveform],
        *,
        labels: Sequence[Label] | None = None,
        speakers: Sequence[Hashable] | None = None,
        held_out: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> "Detector":
        """Calibrate on benign clips, which should have come through the same channel as those to be tested.

        Args:
            reference: mono clips of any lengths. A lazy sequence is read a few clips at a time.
            labels: the true labels, in the model's own terms. They let the detector set aside reference
                clips that carry a trigger, as when the room itself fires one: see `suspects`.
            speakers: who speaks each clip, if the clips to be tested are other people's. No speaker then
                helps to score their own clips, which would set the threshold a little too low.
            held_out: for each clip, whether it sets the threshold. The others give the carriers and the
                scorer. By default, `step.threshold.split`. The method `step` takes only its carriers from
                those others, and uses every clip for both its scorer and its threshold.
            weights: for each clip, how much it counts towards the threshold. Use them when the clips to be
                tested have another mix of labels than the reference.
        """
        weights = np.ones(len(reference)) if weights is None else np.asarray(weights, dtype=float)
        groups = numbered(range(len(reference)) if speakers is None else speakers, len(reference)).tolist()
        if held_out is None:
            held_out = split(len(reference), self.seed, None if speakers is None else groups)
        held = self._check_split(len(reference), np.asarray(held_out), weights)
        if labels is not None and len(labels) != len(reference):
            raise ValueError(f"There are {len(labels)} labels for {len(reference)} clips. Give one for each.")
        with self._prober.remembering():
            fitting = ReferenceFit(self._prober, self._method, self.max_queries, reference, labels, held)
            self._fitted = _Fitted(*fitting.run(self.false_alarm_rate, weights, groups))
        return self

    @torch.no_grad()
    def detect(self, clips: Iterable[Waveform]) -> Result:
        """Score mono `clips` of any lengths. A clip's result depends on neither the others nor the order."""
        scorer, outcome = self._require_fit().scorer, self._require_fit().outcome
        is_lazy = not isinstance(clips, list | tuple)
        checked = (check_clip(clip, index, copy=is_lazy) for index, clip in enumerate(clips))
        by_index = score_clips(checked, scorer, self._prober, outcome.usual_length)
        rows = [by_index[index] for index in range(len(by_index))]
        scores = np.nan_to_num(np.array([row.score for row in rows], float), neginf=outcome.blank_score)
        return Result(
            label=[row.label for row in rows],
            score=scores,
            flagged=scores > outcome.threshold,
            queries=np.array([row.queries for row in rows], dtype=np.int64),
            flipped=[row.flipped for row in rows],
        )

    @torch.no_grad()
    def save(self, path: str | os.PathLike[str], notes: dict[str, str] | None = None) -> None:
        """Write one safetensors file, and ask the model 32 queries by which `load` will recognise it.

        A method that mixes clips stores its carriers: up to 16 reference clips, of up to 3 s each, which
        anyone with the file can listen to. Other methods store no audio. `holds` says which it is.

        Args:
            path: the file, which is replaced if it exists.
            notes: your own strings, which `load` gives back as `notes`.
        """
        scorer, fitted = self._savable(), self._require_fit()
        carriers = {"labels": scorer.carriers.labels}
        if isinstance(scorer.carriers, HashedCarriers):
            carriers["clip_digests"] = list(scorer.carriers.clip_digests)
        settings = (
            "sample_rate",
            "method",
            "false_alarm_rate",
            "seed",
            "max_queries",
            "mean_queries",
            "labels_only",
            "idle_label",
        )
        state = {
            "settings": {name: getattr(self, name) for name in settings},
            "fitted": scorer.method.fitted,
            "calibration": asdict(fitted.outcome),
            "carriers": carriers,
            "fingerprint": fitted.fingerprint
            or take_fingerprint(self._prober, scorer.carriers, fitted.outcome.usual_length),
            "notes": self.notes | (notes or {}),
        }
        saving.write(Path(path), state, scorer.carriers.samples, self.holds)

    @classmethod
    @torch.no_grad()
    def load(
        cls, path: str | os.PathLike[str], model: Model, *, verify: bool = True, **options: Any
    ) -> "Detector":
        """Open a saved detector.

        Args:
            path: a file that `save` wrote.
            model: the model that it was fitted on. The threshold holds for no other.
            verify: ask the model about some test sounds, and refuse it if it answers unlike the fitted
                one. Turn this off only if you know that it is the same model.
            options: `device`, `differs` and `answers`, as for a new detector.
        """
        state, samples = saving.read(Path(path))
        if fixed := sorted(options.keys() & state["settings"].keys()):
            raise ValueError(f"The threshold depends on {', '.join(fixed)}. To change that, fit again.")
        detector = cls(model, **state["settings"], **options)
        prober, outcome = detector._prober, FitOutcome(**state["calibration"])
        kind = HashedCarriers if "clip_digests" in state["carriers"] else Carriers
        carriers = kind(samples, device=detector.device, **state["carriers"])
        if verify and (how := mismatch(prober, carriers, outcome.usual_length, state["fingerprint"])):
            raise ValueError(
                f"{path} was fitted on another model, so its threshold does not hold for this one: {how}. "
                "Fit a detector on this model."
            )
        method = deepcopy(detector._method)
        assert isinstance(method, Method)
        method.restore(state["fitted"])
        detector.notes = state["notes"]
        # A format 1 file's threshold was set with probes as long as their clips.
        ladder = Ladder(detector.sample_rate, outcome.usual_length) if kind is Carriers else None
        scorer = MethodScorer(method, prober, carriers, ladder)
        detector._fitted = _Fitted(scorer, outcome, state["fingerprint"])
        return detector

    def _require_fit(self) -> "_Fitted":
        if self._fitted is None:
            raise ValueError("This detector is not fitted. Call fit(reference) first.")
        return self._fitted

    def _savable(self) -> MethodScorer:
        scorer = self._require_fit().scorer
        if not self.can_save or not isinstance(scorer, MethodScorer):
            raise ValueError(
                "Only a built-in method can be saved, since the file holds no code. Fit yours each time."
            )
        return scorer

    def _check_split(self, n: int, held: Flags, weights: Floats) -> Flags:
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
        counted = weights if isinstance(self._method, Method) and self._method.cross_fits else weights[held]
        if (size := effective_size(counted)) < min_held_out(rate):
            raise ValueError(
                f"With these weights, the threshold's {len(counted)} clips count as {size:.1f}, and a "
                f"false-alarm rate of {rate} needs {min_held_out(rate)}. Add clips of the kinds that weigh "
                "most."
            )
        return held


@dataclass(frozen=True)
class _Fitted:
    scorer: ClipScorer
    outcome: FitOutcome
    fingerprint: Fingerprint | None = None


def _method_or_defence(
    given: Any, max_queries: int | None, mean_queries: int | None, labels_only: bool
) -> Method | DefenceFactory:
    if mean_queries is not None and given != "step":
        raise ValueError("Only the method 'step' takes mean_queries. Remove it.")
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
    if isinstance(method, Learned) and mean_queries is not None:
        method.mean_queries = mean_queries
    if labels_only and method.reads_entropy:
        raise ValueError("This method needs the model's scores. Remove labels_only.")
    if labels_only:
        method.reads_margins = False
    if max_queries is not None:
        method.limit(max_queries)
    return method


def _whole(name: str, value: Any, *, least: int) -> int:
    if not isinstance(value, int | float | np.integer | np.floating) or value % 1 or value < least:
        raise ValueError(f"{name} is {value!r}. Give a whole number, at least {least}.")
    return int(value)
