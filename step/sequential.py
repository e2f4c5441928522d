"""The method `sequential`: a sequential likelihood ratio of a triggered clip against a benign one.

For each label and probe, the reference gives two rates. *Keep* is how often a benign clip of that label keeps
it. *Pull* is how often the probe turns a clip of another label into it. Each of three kinds of trigger is
taken to survive a probe at a fixed rate, and a label that the probe pulls towards is kept either way, so
keeping it says little. Probes are asked in stages, and only the most suspicious clips go on. docs/method.md
has the formulas.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from step.method import Flags, Floats, Method, Responses
from step.model import Label
from step.probes import Clipping, Dereverb, LowPass, Mix, Probe, TapeStretch
from step.rates import Rates, rows_of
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


class Family(Enum):
    """A group of probes, with how often each kind of trigger survives one: added sound, effect, room."""

    MIXES = 0.9, 0.55, 0.45
    REORDERS = 0.85, 0.8, 0.65
    RETUNES = 0.25, 0.7, 0.65
    CUTS = 0.45, 0.85, 0.85
    COLOURS = 0.9, 0.75, 0.9
    DRIES = 0.9, 0.9, 0.3


FAMILY_OF: dict[Probe, Family] = {
    Mix(0.35, draw=0, rival=True): Family.MIXES,
    Backwards(SelfOverlap()): Family.REORDERS,
    MuteLoudest(0.3): Family.CUTS,
    Backwards(Shuffle(0.1)): Family.REORDERS,
    Vocode(draw=1, rival=True): Family.RETUNES,
    Backwards(TapeStretch(0.8)): Family.RETUNES,
    Ripple(12): Family.COLOURS,
    Dereverb(3.0): Family.DRIES,
    TapeStretch(1.1): Family.RETUNES,
    Loop(): Family.CUTS,
    Mix(0.2, draw=2, rival=True): Family.MIXES,
    Whiten(): Family.COLOURS,
    Shift(-350): Family.RETUNES,
    Contrast(2.0): Family.DRIES,
    Mix(0.35, draw=3, rival=True): Family.MIXES,
    MuteLoudest(0.5): Family.CUTS,
    TapeStretch(1.5): Family.RETUNES,
    Vocode(draw=4, rival=True): Family.RETUNES,
    LowPass(3000): Family.RETUNES,
    Mix(0.2, draw=5, rival=True): Family.MIXES,
    Clipping(0.1): Family.COLOURS,
    Shift(120): Family.RETUNES,
    TapeStretch(0.9): Family.RETUNES,
    Shuffle(0.02): Family.REORDERS,
    Mix(0.5, draw=6, rival=True): Family.MIXES,
    Shift(600): Family.RETUNES,
    Backwards(): Family.REORDERS,
    Contrast(0.2): Family.COLOURS,
    Mix(0.2, draw=7, rival=True): Family.MIXES,
    TapeStretch(0.65): Family.RETUNES,
    Ripple(-12): Family.COLOURS,
    Dereverb(1.0): Family.DRIES,
}
PROBES = tuple(FAMILY_OF)
# After this many probes, at most this share of benign clips goes on: 11.3 queries a clip on average.
STAGES = {6: 0.38, 10: 0.2, 16: 0.1}
# Each label asks its probes in order of cost. A probe's cost is this offset plus its place in `PROBES`,
PLACE_OFFSET = 2
# divided by the squared gap between the keep rates of benign clips and of a trigger that survives this often.
USUAL_SURVIVAL = 0.75
# Where benign clips keep their label more often than this, the most fragile kind of trigger sets the gap.
STEADY = 0.95
# Honest mistakes rarely score above this. After all 32 probes, it is a likelihood ratio of about 5,000.
CONVINCING = 1.5


@dataclass(frozen=True)
class _Evidence:
    """Log likelihood ratios [clips, triggers, probes], and each probe's turn [clips, probes]."""

    if_kept: Floats
    if_flipped: Floats
    turn: NDArray[np.intp]

    def score(self, flipped: Flags, asked: Flags) -> Floats:
        each = np.where(flipped[:, None], self.if_flipped, self.if_kept)
        by_trigger = np.where(asked[:, None], each, 0).sum(2)
        ratio = np.logaddexp.reduce(by_trigger, axis=1) - np.log(by_trigger.shape[1])
        return ratio / np.sqrt(np.maximum(asked.sum(1), 1))


class Sequential(Method):
    """The score is the log likelihood ratio, divided by the root of the number of probes that were asked."""

    probes = PROBES
    shortens = True

    def limit(self, max_queries: int) -> None:
        self.probes = PROBES[: max_queries - 1]

    def fit(self, benign: Responses, right: Flags) -> None:
        rates = Rates.of(benign, right)
        kept, clips, pull, row_of = rates.kept, rates.clips, rates.pull, rows_of(rates.labels, benign.labels)
        trusted_kept = ~benign.flipped & right[:, None]
        # Each fitting clip is scored without its own answers. Otherwise the bounds would suit these clips
        # too well, and new clips would go on to the next stage more often than planned.
        unseen = self._evidence(
            (kept[row_of] - trusted_kept) / (clips[row_of] - right[:, None]), pull[row_of]
        )
        self.fitted = {
            "labels": rates.labels,
            "keep": (kept / clips).round(4).tolist(),
            "pull": pull.round(4).tolist(),
            "bounds": self._bounds(unseen, benign.flipped),
        }

    def wanted(self, responses: Responses) -> Flags:
        evidence = self._evidence_for(responses.labels)
        stage = np.searchsorted(self._ends, responses.asked.sum(1))
        bounds = np.array([-np.inf, *self.fitted["bounds"], np.inf])
        goes_on = evidence.score(responses.flipped, responses.asked) > bounds[stage]
        return (evidence.turn < self._ends[stage + goes_on][:, None]) & ~responses.asked

    def score(self, responses: Responses) -> Floats:
        return self._evidence_for(responses.labels).score(responses.flipped, responses.asked)

    @cached_property
    def _ends(self) -> NDArray[np.intp]:
        """How many probes have been asked before the first stage, and after each."""
        return np.array([0, *(end for end in STAGES if end < len(self.probes)), len(self.probes)])

    def _bounds(self, evidence: _Evidence, flipped: Flags) -> list[float]:
        """For each stage but the last, the score that a clip must pass to go on."""
        bounds, going = [], np.ones(len(flipped), bool)
        for end in self._ends[1:-1].tolist():
            scores = evidence.score(flipped, evidence.turn < end)
            ranked = np.sort(np.where(going, scores, scores.min()))
            bounds.append(float(ranked[-max(1, int((len(ranked) + 1) * STAGES[end]))]))
            going &= scores > bounds[-1]
        return bounds

    def _evidence(self, keep: Floats, pull: Floats) -> _Evidence:
        keep = keep.clip(0.04, 0.96)
        # A probe cannot attract other clips to a label more often than it lets that label's own clips stay.
        pull = np.minimum(pull, keep)
        survives = np.array([FAMILY_OF[probe].value for probe in self.probes]).T
        benign, triggered = keep[:, None], pull[:, None] + (1 - pull[:, None]) * survives
        gap = keep - np.where(keep > STEADY, triggered.min(1), pull + (1 - pull) * USUAL_SURVIVAL)
        cost = (PLACE_OFFSET + np.arange(len(self.probes))) / (gap**2 + 1e-3)
        # An added sound shows itself by surviving a mix, so the first probe of every clip is a mix.
        cost[:, 0] = 0
        turn = cost.argsort(1, kind="stable").argsort(1)
        return _Evidence(np.log(triggered / benign), np.log((1 - triggered) / (1 - benign)), turn)

    @cached_property
    def _by_label(self) -> _Evidence:
        return self._evidence(np.array(self.fitted["keep"]), np.array(self.fitted["pull"]))

    def _evidence_for(self, labels: list[Label]) -> _Evidence:
        table, rows = self._by_label, rows_of(self.fitted["labels"], labels)
        return _Evidence(table.if_kept[rows], table.if_flipped[rows], table.turn[rows])
