"""The default method: small networks weigh how a clip's responses differ from those of benign clips.

The score is their log odds of a trigger, less the amount by which benign clips of the same label score above
the rest. Probes are asked in stages, and only the more suspicious clips go on. See docs/method.md.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from step.catalog import METHODS
from step.method import Flags, Floats, Method, Responses
from step.network import shipped
from step.probes import Clipping, Dereverb, LowPass, Mix, Noise, Probe, Reverb, TapeStretch
from step.profile import BenignProfile, margins_are_telling
from step.rates import rows_of
from step.scramblers import (
    Backwards,
    Contrast,
    Loop,
    MuteLoudest,
    Ripple,
    SelfOverlap,
    Shift,
    Shuffle,
    Vocode,
    Whiten,
)

# Those that tell the most come first. The networks were trained on this order.
PROBES: tuple[Probe, ...] = (
    Mix(0.35, draw=0, rival=True),
    Backwards(TapeStretch(0.8)),
    Backwards(SelfOverlap()),
    Contrast(0.2),
    Dereverb(3.0),
    TapeStretch(0.9),
    Backwards(),
    Mix(0.2, draw=5, rival=True),
    Shift(120),
    Whiten(),
    Loop(),
    Reverb(0.5),
    Contrast(2.0),
    TapeStretch(1.2),
    LowPass(3000),
    Mix(0.35, draw=3, rival=True),
    Clipping(0.1),
    Dereverb(1.0),
    LowPass(1200),
    MuteLoudest(0.5),
    Noise(5),
    Vocode(draw=1, rival=True),
    TapeStretch(0.65),
    TapeStretch(1.1),
    Backwards(Shuffle(0.1)),
    Mix(0.75, draw=1, rival=True),
    TapeStretch(0.8),
    Ripple(-12),
    MuteLoudest(0.3),
    Noise(20),
    Mix(0.5, draw=6, rival=True),
    Backwards(TapeStretch(1.25)),
    Ripple(12),
    Vocode(draw=4, rival=True),
    Mix(0.2, draw=2, rival=True),
    Mix(0.2, draw=7, rival=True),
    Shift(-350),
    Shuffle(0.02),
    Shift(600),
    TapeStretch(1.5),
)
# A clip can stop after this many probes.
STAGES = (1, 3, 6, 12, 24, len(PROBES))
# The first stage takes at most this share of the mean queries.
FIRST_SHARE = 0.6
# The stages are planned to spend this share of them, since a small reference sets its bounds only roughly.
THRIFT = 0.95
# The network that reads scores gets this share of the say.
MARGINS_SHARE = 2 / 3
# However harmless its scores look, a clip's log odds fall at most this far below what its labels give.
MOST_RELIEF = 1.5
# A label's excess is shrunk towards none, as if by this many more clips.
EXCESS_PRIOR_CLIPS = 2


class Learned(Method):
    """`mean_queries` is what it may spend on a benign clip, on average."""

    probes = PROBES
    reads_margins = reads_sketches = shortens = True
    cross_fits = True

    def __init__(self) -> None:
        super().__init__()
        self.mean_queries = METHODS["step"].usual_queries

    def limit(self, max_queries: int) -> None:
        self.probes = PROBES[: max_queries - 1]

    def cross_fit(self, benign: Responses, right: Flags, folds: NDArray[np.intp]) -> Floats:
        self.reads_margins = self.reads_margins and margins_are_telling(benign)
        ends, shares = self._plan()
        profile = BenignProfile.of(benign.of(right), with_margins=self.reads_margins)
        self.fitted = {"profile": profile.to_json(), "ends": ends}

        rows, scores = rows_of(profile.labels, benign.labels), self._unseen_odds(benign, right, folds, ends)
        offsets = (scores - scores[right].mean(0)) * right[:, None]
        totals = np.zeros((len(profile.labels) + 1, len(ends)))
        np.add.at(totals, rows, offsets)
        clips = np.bincount(rows[right], minlength=len(totals))[:, None] + EXCESS_PRIOR_CLIPS
        self.fitted["excess"] = (totals / clips).clip(min=0).round(5).tolist()
        scores -= ((totals[rows] - offsets) / (clips[rows] - right[:, None])).clip(min=0)
        # A clip usually scores lower once it has been fitted on. Where it does not, as when all clips respond
        # alike, new clips would score higher too.
        scores = np.maximum(scores, np.column_stack([self._score_at(benign, s) for s in range(len(ends))]))

        bounds, stage = [], np.zeros(len(scores), int)
        for at, share in enumerate(shares):
            ranked = np.sort(np.where(stage == at, scores[:, at], scores[:, at].min()))
            bounds.append(float(ranked[-max(1, int((len(ranked) + 1) * share))]))
            stage += (stage == at) & (scores[:, at] > bounds[-1])
        self.fitted["bounds"] = bounds
        return scores[np.arange(len(scores)), stage]

    def restore(self, fitted: dict[str, Any]) -> None:
        self.fitted, self.reads_margins = fitted, "margins" in fitted["profile"]

    def wanted(self, responses: Responses) -> Flags:
        ends, asked = self.fitted["ends"], responses.asked.sum(1)
        goals = np.maximum(asked, ends[0])
        # Clips go through the stages together, so those that are behind have stopped.
        if asked.max() in ends:
            stage, going = ends.index(asked.max()), asked == asked.max()
            scores = responses.running[going] = self._score_at(responses.of(going), stage)
            if stage + 1 < len(ends):
                goals[going] = np.where(scores > self.fitted["bounds"][stage], ends[stage + 1], ends[stage])
        return np.arange(len(self.probes)) < goals[:, None]

    def score(self, responses: Responses) -> Floats:
        return responses.running

    def _plan(self) -> tuple[list[int], list[float]]:
        """Where the stages end, and the share of benign clips that goes on after each but the last."""
        budget, total = THRIFT * self.mean_queries - 1, len(self.probes)
        first = max(end for end in STAGES if end <= max(1, FIRST_SHARE * (self.mean_queries - 1)))
        if self.mean_queries > total:
            return [total], []
        ends = [*(end for end in STAGES if first <= end < total), total]
        # The same share of the remaining clips goes on at every stage.
        shares = np.linspace(0, 1, 101)[:, None] ** np.arange(len(ends))
        affordable = (shares @ np.diff(ends, prepend=0) <= budget).sum()
        return (ends, shares[affordable - 1, 1:].tolist()) if affordable > 1 else ([first], [])

    def _unseen_odds(
        self, benign: Responses, right: Flags, folds: NDArray[np.intp], ends: list[int]
    ) -> Floats:
        """[clips, stages]: each clip's log odds, under a profile of the clips in the other folds."""
        odds = np.empty((len(right), len(ends)))
        for fold in np.unique(folds):
            others = right & (folds != fold)
            # The model may get no one else's clips right.
            others = others if others.sum() >= 2 else folds != fold
            profile = BenignProfile.of(benign.of(others), with_margins=self.reads_margins)
            unseen = benign.of(folds == fold)
            odds[folds == fold] = np.column_stack([log_odds(profile, unseen, end) for end in ends])
        return odds

    @cached_property
    def _profile(self) -> BenignProfile:
        return BenignProfile.from_json(self.fitted["profile"])

    @cached_property
    def _excess(self) -> Floats:
        return np.array(self.fitted["excess"])

    def _score_at(self, responses: Responses, stage: int) -> Floats:
        odds = log_odds(self._profile, responses, self.fitted["ends"][stage])
        return odds - self._excess[rows_of(self._profile.labels, responses.labels), stage]


def log_odds(profile: BenignProfile, responses: Responses, count: int) -> Floats:
    """The log odds of a trigger after `count` probes: from the labels, moved towards what margins give."""
    clues = profile.clues(responses, count)
    odds = shipped("labels")(clues)
    if profile.margins is None:
        return odds
    # fmax passes over NaN, so a clip with a missing margin gets the most relief, and no more.
    return odds + np.fmax(MARGINS_SHARE * (shipped("margins")(clues) - odds), -MOST_RELIEF)
