"""Fits a scorer on the reference, and sets the threshold on clips that it has not seen. Suspects stay out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import compress
from statistics import median_low

import numpy as np

from step.blanks import is_blank, score_blank
from step.carriers import MAX_CARRIER_S, choose_carriers
from step.clips import CheckedClip, Waveform, check_clip
from step.defence import DefenceFactory, DefenceScorer
from step.ladder import Ladder
from step.method import Flags, Floats, Method
from step.model import Label
from step.prober import Prober
from step.probes import Blend
from step.scorer import ClipScore, ClipScorer, MethodScorer
from step.sequential import CONVINCING, Sequential
from step.suspects import find_suspects, is_catch_all
from step.threshold import MIN_FITTING, calibrate, effective_size, min_held_out, plausible_range


@dataclass(frozen=True)
class FitOutcome:
    """What fitting finds, apart from the scorer."""

    threshold: float
    blank_score: float
    """The score of a blank clip, which is the lowest that a held-out clip had."""
    usual_length: int
    """The median length of the fitting clips, in samples."""
    suspects: list[int] = field(default_factory=list)
    spoiled: bool = False
    threshold_range: tuple[float, float] | None = None
    """A format 1 file has none."""


def score_clips(
    clips: Iterable[CheckedClip], scorer: ClipScorer, prober: Prober, usual_length: int
) -> dict[int, ClipScore]:
    """Each clip's score by its index. It is minus infinity for a blank clip, or one with the idle label."""
    rows: dict[int, ClipScore] = {}

    def not_blank() -> Iterator[CheckedClip]:
        for clip in clips:
            if is_blank(clip, prober.sample_rate, usual_length):
                rows[clip.index] = score_blank(clip, scorer, prober, usual_length)
            else:
                yield clip

    for group in prober.groups(not_blank(), scorer.length_of):
        rows.update(zip((clip.index for clip in group), scorer.score(group), strict=True))
    idle = {index: row for index, row in rows.items() if row.label == prober.idle_label}
    return rows | {index: row._replace(score=-math.inf) for index, row in idle.items()}


class ReferenceFit:
    """One call of `Detector.fit`. Clips are named by their index, and only the seed decides their order."""

    def __init__(
        self,
        prober: Prober,
        method: Method | DefenceFactory,
        max_queries: int | None,
        reference: Sequence[Waveform],
        labels: Sequence[Label] | None,
        held_out: Flags,
    ) -> None:
        self.method, self.max_queries, self.reference, self.labels = method, max_queries, reference, labels
        self.prober = prober
        self.held: list[int] = np.flatnonzero(held_out).tolist()
        order = np.random.default_rng([prober.seed, 1]).permutation(len(reference))
        others: list[int] = order[~held_out[order]].tolist()
        self.usual_length = median_low(len(clip) for clip in self._read(others))
        self.fitting = self._worth_fitting(others)
        self.predicted = prober.labels_of(self._read(self.fitting))
        self._check_labels()

    def run(self, rate: float, weights: Floats, groups: list[int]) -> tuple[ClipScorer, FitOutcome]:
        if isinstance(self.method, Method) and self.method.cross_fits:
            return self._cross_fit(self.method, rate, weights, groups)
        return self._split_fit(rate, weights)

    def _cross_fit(
        self, method: Method, rate: float, weights: Floats, groups: list[int]
    ) -> tuple[ClipScorer, FitOutcome]:
        """Every clip serves both the scorer and the threshold. The fitting part alone gives the carriers."""
        suspects = [] if self.labels is None else self._judge()
        counted = [index for index in range(len(self.reference)) if index not in suspects]
        if spoiled := effective_size(weights[counted]) < min_held_out(rate):
            counted = list(range(len(self.reference)))
        audible = self._audible(self.held)
        self.predicted |= self.prober.labels_of(self._read(audible))
        fitting = [index for index in self.fitting + audible if spoiled or index not in suspects]
        scorer = self._scorer(method, self.fitting)
        scores = scorer.cross_fit(self._read(fitting), self.predicted, self._trusted(fitting), groups)
        scores |= {index: -math.inf for index in scores if self.predicted[index] == self.prober.idle_label}
        blanks = self._score([index for index in counted if index not in scores], scorer)
        scores |= {index: row.score for index, row in blanks.items()}
        outcome = self._outcome([scores[index] for index in counted], rate, weights[counted])
        return scorer, replace(outcome, suspects=suspects, spoiled=spoiled)

    def _split_fit(self, rate: float, weights: Floats) -> tuple[ClipScorer, FitOutcome]:
        """The fitting part serves the scorer, and the held-out part the threshold."""
        right, scorer, rows = self._first_look(self.method)
        suspects = self._suspects(rows, self.method)
        if suspects and not isinstance(self.method, Sequential):
            suspects = self._judge()

        fitting, held = ([i for i in part if i not in suspects] for part in (self.fitting, self.held))
        while effective_size(weights[held]) < min_held_out(rate) and len(fitting) > MIN_FITTING:
            held.append(fitting.pop())
        if spoiled := effective_size(weights[held]) < min_held_out(rate):
            fitting, held = [index for index in self.fitting if index not in suspects], self.held
        # A method also learns from honest mistakes. A defence cannot be told which they are, and gets none.
        final = fitting if isinstance(self.method, Method) else self._trusted(fitting)
        if final != right:
            scorer = self._fit(self.method, final)
            rows = self._score(held, scorer)
        outcome = self._outcome([rows[index].score for index in held], rate, weights[held])
        return scorer, replace(outcome, suspects=suspects, spoiled=spoiled)

    def _first_look(
        self, method: Method | DefenceFactory
    ) -> tuple[list[int], ClipScorer, dict[int, ClipScore]]:
        """Fit on the clips that the model gets right, so that no trigger can hide, and score the rest."""
        right = self._trusted(self.fitting)
        scorer = self._fit(method, right)
        return right, scorer, self._score(self.held + [i for i in self.fitting if i not in right], scorer)

    def _judge(self) -> list[int]:
        """The suspects according to `sequential`. Other methods can give honest mistakes high scores."""
        judge = Sequential()
        if self.max_queries:
            judge.limit(self.max_queries)
        return self._suspects(self._first_look(judge)[2], judge)

    def _outcome(self, scores: list[float], rate: float, weights: Floats) -> FitOutcome:
        lowest = float(min(filter(math.isfinite, scores), default=0))
        finite = np.maximum(scores, lowest)
        return FitOutcome(
            calibrate(finite, rate, weights),
            lowest,
            self.usual_length,
            threshold_range=plausible_range(finite, rate, weights),
        )

    def _audible(self, indices: list[int]) -> list[int]:
        rate, length = self.prober.sample_rate, self.usual_length
        return [clip.index for clip in self._read(indices) if not is_blank(clip, rate, length)]

    def _read(self, indices: Iterable[int]) -> Iterator[CheckedClip]:
        return map(self._clip, indices)

    def _clip(self, index: int) -> CheckedClip:
        return check_clip(self.reference[index], index)

    def _worth_fitting(self, indices: list[int]) -> list[int]:
        """The clips that are not blank. A recorder that heard little but noise keeps all but its silence."""
        usable = self._audible(indices)
        if len(usable) < MIN_FITTING:
            usable = [clip.index for clip in self._read(indices) if clip.array.any()]
        if len(usable) < 2:
            raise ValueError("The reference clips are silent or all the same. Give different, real speech.")
        return usable

    def _check_labels(self) -> None:
        index = self.fitting[0]
        truth, answer = (self.predicted if self.labels is None else self.labels)[index], self.predicted[index]
        if isinstance(truth, str) != isinstance(answer, str):
            raise ValueError(
                f"The labels are like {truth!r}, and the model answers like {answer!r}. "
                "Give the labels in the model's own terms."
            )

    def _is_mistake(self, index: int, answer: Label) -> bool:
        return self.labels is not None and self.prober.differs(self.labels[index], answer)

    def _trusted(self, indices: list[int]) -> list[int]:
        """The clips that the model gets right, or all of them if too few would be left."""
        right = [index for index in indices if not self._is_mistake(index, self.predicted[index])]
        return right if len(right) >= MIN_FITTING else indices

    def _suspects(self, rows: dict[int, ClipScore], method: Method | DefenceFactory) -> list[int]:
        rows = {
            index: row
            for index, row in rows.items()
            if np.isfinite(row.score)
            and not (self._is_mistake(index, row.label) and is_catch_all(row.label, self.prober.model))
        }
        mistaken_for = [
            row.label if self._is_mistake(index, row.label) else None for index, row in rows.items()
        ]
        convincing = CONVINCING if isinstance(method, Sequential) else np.inf
        marked = find_suspects([row.score for row in rows.values()], mistaken_for, convincing)
        return sorted(compress(rows, marked))

    def _fit(self, method: Method | DefenceFactory, indices: list[int]) -> ClipScorer:
        if not isinstance(method, Method):
            return DefenceScorer(method, self.prober, self.max_queries, self._read(sorted(indices)))
        scorer = self._scorer(method, indices)
        scorer.fit(self._read(indices), self.predicted, self._trusted(indices))
        return scorer

    def _scorer(self, method: Method, indices: list[int]) -> MethodScorer:
        """A scorer that is yet to be fitted, with carriers from `indices`."""
        prober, right = self.prober, self._trusted(indices)
        draws = max((probe.draw + 1 for probe in method.probes if isinstance(probe, Blend)), default=0)
        length = min(self.usual_length, round(MAX_CARRIER_S * prober.sample_rate))
        candidates = {index: self.predicted[index] for index in right}
        carriers = choose_carriers(candidates, self._clip, draws, length, prober.differs, prober.device)
        return MethodScorer(deepcopy(method), prober, carriers, Ladder(prober.sample_rate, self.usual_length))

    def _score(self, indices: list[int], scorer: ClipScorer) -> dict[int, ClipScore]:
        return score_clips(self._read(indices), scorer, self.prober, self.usual_length)
