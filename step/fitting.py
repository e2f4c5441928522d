"""Fits a scorer on one part of the reference and sets the threshold on the other, without the suspects."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import compress
from statistics import median_low

import numpy as np

from step.blanks import is_blank, score_blank
from step.carriers import MAX_CARRIER_S, choose_carriers
from step.clips import CheckedClip, Waveform, check_clip
from step.defence import DefenceFactory, DefenceScorer
from step.method import Flags, Floats, Method
from step.model import Label
from step.prober import Prober
from step.probes import Blend
from step.scorer import ClipScore, ClipScorer, MethodScorer
from step.sequential import CONVINCING, Sequential
from step.suspects import find_suspects
from step.threshold import MIN_FITTING, calibrate, effective_size, min_held_out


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


def score_clips(
    clips: Iterable[CheckedClip], scorer: ClipScorer, prober: Prober, usual_length: int
) -> dict[int, ClipScore]:
    """Each clip's score by its index. A blank clip's is minus infinity."""
    rows: dict[int, ClipScore] = {}

    def not_blank() -> Iterator[CheckedClip]:
        for clip in clips:
            if is_blank(clip.samples, prober.sample_rate, usual_length):
                rows[clip.index] = score_blank(clip, scorer, prober, usual_length)
            else:
                yield clip

    for group in prober.groups(not_blank()):
        rows.update(zip((clip.index for clip in group), scorer.score(group), strict=True))
    return rows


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
        self.usual_length = median_low(len(clip.samples) for clip in self._read(others))
        self.fitting = self._worth_fitting(others)
        self.predicted: dict[int, Label] = {}
        for group in prober.groups(self._read(self.fitting)):
            self.predicted.update(zip((clip.index for clip in group), prober.labels(group), strict=True))
        self._check_labels()

    def run(self, rate: float, weights: Floats) -> tuple[ClipScorer, FitOutcome]:
        """Fit first on the clips that the model gets right, so that no triggered clip can hide the others."""
        right = self._trusted(self.fitting)
        unseen = self.held + [index for index in self.fitting if index not in right]
        scorer = self._fit(self.method, right)
        rows = self._score(unseen, scorer)
        suspects = self._suspects(rows, self.method)
        if suspects and not isinstance(self.method, Sequential):
            # Honest mistakes flip easily, which some methods score highly. The default method does not, so
            # it has the last word.
            judge = Sequential()
            if self.max_queries:
                judge.limit(self.max_queries)
            suspects = self._suspects(self._score(unseen, self._fit(judge, right)), judge)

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

        scores = np.array([rows[index].score for index in held])
        lowest = float(min(scores[np.isfinite(scores)], default=0))
        threshold = calibrate(np.maximum(scores, lowest), rate, weights[held])
        return scorer, FitOutcome(threshold, lowest, self.usual_length, suspects, spoiled)

    def _read(self, indices: Iterable[int]) -> Iterator[CheckedClip]:
        return map(self._clip, indices)

    def _clip(self, index: int) -> CheckedClip:
        return check_clip(self.reference[index], index)

    def _worth_fitting(self, indices: list[int]) -> list[int]:
        """The clips that are not blank. A recorder that heard little but noise keeps all but its silence."""
        rate, length = self.prober.sample_rate, self.usual_length
        usable = [clip.index for clip in self._read(indices) if not is_blank(clip.samples, rate, length)]
        if len(usable) < MIN_FITTING:
            usable = [clip.index for clip in self._read(indices) if clip.samples.any()]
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
        rows = {index: row for index, row in rows.items() if np.isfinite(row.score)}
        mistaken_for = [
            row.label if self._is_mistake(index, row.label) else None for index, row in rows.items()
        ]
        convincing = CONVINCING if isinstance(method, Sequential) else np.inf
        marked = find_suspects([row.score for row in rows.values()], mistaken_for, convincing)
        return sorted(compress(rows, marked))

    def _fit(self, method: Method | DefenceFactory, indices: list[int]) -> ClipScorer:
        prober = self.prober
        if not isinstance(method, Method):
            return DefenceScorer(method, prober, self.max_queries, self._read(sorted(indices)))
        right = self._trusted(indices)
        draws = max((probe.draw + 1 for probe in method.probes if isinstance(probe, Blend)), default=0)
        length = min(self.usual_length, round(MAX_CARRIER_S * prober.sample_rate))
        candidates = {index: self.predicted[index] for index in right}
        carriers = choose_carriers(candidates, self._clip, draws, length, prober.differs, prober.device)
        scorer = MethodScorer(deepcopy(method), prober, carriers)
        scorer.fit(self._read(indices), self.predicted, right)
        return scorer

    def _score(self, indices: list[int], scorer: ClipScorer) -> dict[int, ClipScore]:
        return score_clips(self._read(indices), scorer, self.prober, self.usual_length)
