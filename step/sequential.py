"""The default method: a sequential likelihood ratio of a triggered clip against a benign one.

For each label and probe, the reference gives two rates. *Keep* is how often a benign clip of that label keeps
it. *Pull* is how often the probe turns a clip of another label into it. A trigger is taken to survive every
probe at one fixed rate, and a label that the probe pulls towards is kept either way, so keeping it says
little. Probes are asked in stages, and only the most suspicious clips go on. docs/method.md has the formulas.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from step.method import Flags, Floats, Method, Responses
from step.model import Label
from step.probes import Clipping, Dereverb, LowPass, Mix, Probe, Speed
from step.scramblers import Backwards, Canon, Contrast, Hollow, Loop, Ripple, Shift, Shuffle, Vocode, Whiten

# Neighbours differ in kind, so that no trigger dies of all the probes of a stage.
PROBES: tuple[Probe, ...] = (
    Mix(0.35, draw=0, rival=True),
    Backwards(Canon()),
    Hollow(0.3),
    Backwards(Shuffle(0.1)),
    Vocode(draw=1, rival=True),
    Backwards(Speed(0.8)),
    Ripple(12),
    Dereverb(3.0),
    Speed(1.1),
    Loop(),
    Mix(0.2, draw=2, rival=True),
    Whiten(),
    Shift(-350),
    Contrast(2.0),
    Mix(0.35, draw=3, rival=True),
    Hollow(0.5),
    Speed(1.5),
    Vocode(draw=4, rival=True),
    LowPass(3000),
    Mix(0.2, draw=5, rival=True),
    Clipping(0.1),
    Shift(120),
    Speed(0.9),
    Shuffle(0.02),
    Mix(0.5, draw=6, rival=True),
    Shift(600),
    Backwards(),
    Contrast(0.2),
    Mix(0.2, draw=7, rival=True),
    Speed(0.65),
    Ripple(-12),
    Dereverb(1.0),
)
# After this many probes, at most this share of benign clips goes on: 11.3 queries a clip on average.
STAGES = {5: 0.45, 9: 0.25, 15: 0.12}
SURVIVES_MIXING, SURVIVES_OTHERS = 0.6, 0.75
# A label's keep rate starts from that of all labels, with the weight of this many clips.
PRIOR_CLIPS = 2
# The smaller this is, the more a probe's place in `PROBES` counts against what it can tell.
PLACE_OFFSET = 4


@dataclass(frozen=True)
class _Evidence:
    """Arrays [clips, probes]: the log likelihood ratio of either outcome, and when each probe is asked."""

    if_kept: Floats
    if_flipped: Floats
    turn: NDArray[np.intp]

    def mean(self, flipped: Flags, asked: Flags) -> Floats:
        each = np.where(flipped, self.if_flipped, self.if_kept)
        return np.where(asked, each, 0).sum(1) / np.maximum(asked.sum(1), 1)


class Sequential(Method):
    """The score is the mean log likelihood ratio of the probes that were asked."""

    learns = drops_mistakes = True
    probes = PROBES

    def limit(self, max_queries: int) -> None:
        self.probes = PROBES[: max_queries - 1]

    def fit(self, benign: Responses, right: Flags) -> None:
        labels = _worth_a_row(benign)
        row_of = _rows(labels, benign.labels)
        trusted_kept = ~benign.flipped & right[:, None]
        clips = np.bincount(row_of[right], minlength=len(labels) + 1)[:, None]
        kept, pulled = np.zeros((2, len(labels) + 1, len(self.probes)))
        np.add.at(kept, row_of, trusted_kept)
        flips = np.nonzero(benign.flipped & right[:, None])
        np.add.at(pulled, (_rows(labels, benign.answers[flips].tolist()), flips[1]), 1)
        pulled[-1] = 0

        pull = pulled / (right.sum() - clips + 1)
        by_pull = (clips * pull).sum(0)
        holds = ((kept.sum(0) - by_pull + 0.5) / (right.sum() - by_pull + 1)).clip(0.01, 0.99)
        kept += PRIOR_CLIPS * (pull + (1 - pull) * holds)
        clips += PRIOR_CLIPS
        # Each fitting clip is scored without its own answers, or new clips would go on more often than these.
        unseen = self._evidence(
            (kept[row_of] - trusted_kept) / (clips[row_of] - right[:, None]), pull[row_of]
        )
        self.fitted = {
            "labels": labels,
            "keep": (kept / clips).round(4).tolist(),
            "pull": pull.round(4).tolist(),
            "bounds": self._bounds(unseen, benign.flipped),
        }

    def wanted(self, responses: Responses) -> Flags:
        evidence = self._evidence_for(responses.labels)
        stage = np.searchsorted(self._ends, responses.asked.sum(1))
        bounds = np.array([-np.inf, *self.fitted["bounds"], np.inf])
        goes_on = evidence.mean(responses.flipped, responses.asked) > bounds[stage]
        return (evidence.turn < self._ends[stage + goes_on][:, None]) & ~responses.asked

    def score(self, responses: Responses) -> Floats:
        return self._evidence_for(responses.labels).mean(responses.flipped, responses.asked)

    @cached_property
    def _ends(self) -> NDArray[np.intp]:
        """How many probes have been asked before the first stage, and after each."""
        return np.array([0, *(end for end in STAGES if end < len(self.probes)), len(self.probes)])

    def _bounds(self, evidence: _Evidence, flipped: Flags) -> list[float]:
        """For each stage but the last, the score that a clip must pass to go on."""
        bounds, going = [], np.ones(len(flipped), bool)
        for end in self._ends[1:-1].tolist():
            scores = evidence.mean(flipped, evidence.turn < end)
            ranked = np.sort(np.where(going, scores, scores.min()))
            bounds.append(float(ranked[-max(1, int((len(ranked) + 1) * STAGES[end]))]))
            going &= scores > bounds[-1]
        return bounds

    def _evidence(self, keep: Floats, pull: Floats) -> _Evidence:
        survives = np.array([SURVIVES_MIXING if isinstance(p, Mix) else SURVIVES_OTHERS for p in self.probes])
        benign, triggered = keep.clip(0.02, 0.98), pull + (1 - pull) * survives
        cost = (PLACE_OFFSET + np.arange(len(self.probes))) / ((triggered - benign) ** 2 + 1e-3)
        # An added sound may die of every scrambler, so each clip meets a mix before it can be let go.
        cost[:, 0] = 0
        turn = cost.argsort(1, kind="stable").argsort(1)
        return _Evidence(np.log(triggered / benign), np.log((1 - triggered) / (1 - benign)), turn)

    @cached_property
    def _by_label(self) -> _Evidence:
        return self._evidence(np.array(self.fitted["keep"]), np.array(self.fitted["pull"]))

    def _evidence_for(self, labels: list[Label]) -> _Evidence:
        table, rows = self._by_label, _rows(self.fitted["labels"], labels)
        return _Evidence(table.if_kept[rows], table.if_flipped[rows], table.turn[rows])


def _worth_a_row(benign: Responses) -> list[Label]:
    """The clips' labels, and answers that came more than once: most of a transcriber's never come again."""
    answers = Counter(benign.answers[benign.flipped].tolist())
    return sorted({*benign.labels, *(answer for answer, count in answers.items() if count > 1)}, key=repr)


def _rows(known: list[Label], labels: list[Label]) -> NDArray[np.intp]:
    """Each label's row in the tables. One last row serves all that are not `known`."""
    row_of = {label: row for row, label in enumerate(known)}
    return np.array([row_of.get(label, len(known)) for label in labels], dtype=np.intp)
