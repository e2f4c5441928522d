"""A profile of how benign clips respond to the probes, and the clues that set a new clip against it.

Every clue is relative to the reference, and none depends on the scale of the scores or on what the labels
mean. That lets one network read the clues of any model. A probe's clues depend on no later probe.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from step.likeness import Likeness
from step.method import Flags, Floats, Responses
from step.model import Label
from step.rates import PRIOR_CLIPS, Rates, rows_of

Clues = NDArray[np.float32]

LABEL_CLUES = 15
# Scores are too coarse to read if more than this share of the margins have one and the same size.
MOST_TIED = 0.25
# Real margins are widest where the outcome was expected. Made-up ones fall short of this correlation.
LEAST_CORRELATION = 0.3


@dataclass(frozen=True, eq=False)
class BenignProfile:
    """Tables have a row for each label and one for all others, and a column for each probe."""

    labels: list[Label]
    clips: Floats
    keep: Floats
    pull: Floats
    holds: Floats
    """These four are as in `Rates`."""
    landing: Floats
    """The share of the probe's flips that land on the label."""
    confusions: Floats
    """Rows of (label's row, answer's row, weight) for the flips that were seen. Each clip weighs 1 in all."""
    likeness: Floats
    skill: Floats
    """These two make a `Likeness`."""
    margins: Floats | None = None
    """The mean margins, in units of `scale`. Like `Responses.margins`, it has one more column."""
    scale: Floats | None = None
    spread: Floats | None = None
    """The standard deviation around those means, for each column."""
    cholesky: Floats | None = None
    """The Cholesky factor of the margins' covariance around those means."""

    @classmethod
    def of(cls, benign: Responses, *, with_margins: bool) -> "BenignProfile":
        """The profile of clips that the model labels correctly."""
        rates = Rates.of(benign, np.ones(len(benign.labels), bool))
        rows, pulled = rows_of(rates.labels, benign.labels), rates.pulled
        overall = (pulled.sum(1, keepdims=True) + 1) / (pulled.sum() + len(pulled))
        likeness = Likeness.of(benign.sketches, rows, len(pulled))
        return cls(
            rates.labels,
            rates.clips,
            rates.kept / rates.clips,
            rates.pull,
            rates.holds,
            (pulled + PRIOR_CLIPS * overall) / (pulled.sum(0) + PRIOR_CLIPS),
            _confusions(benign, rates.labels, rows),
            likeness.weights,
            likeness.skill,
            *(_margin_statistics(benign.margins, rows, rates.clips) if with_margins else ()),
        )

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "BenignProfile":
        return cls(state["labels"], **{key: np.array(state[key]) for key in state.keys() - {"labels"}})

    def to_json(self) -> dict[str, Any]:
        return {
            key: value if key == "labels" else value.round(5).tolist() if value.ndim else float(value)
            for key, value in vars(self).items()
            if value is not None
        }

    def clues(self, responses: Responses, count: int) -> Clues:
        """[clips, clues, the first `count` probes]. The first `LABEL_CLUES` need no scores.

        A missing margin gives NaN.
        """
        view = _View(self, responses, count)
        clues = [*view.of_labels(), *(() if self.margins is None else view.of_margins())]
        stacked = np.empty((len(responses.labels), len(clues), count), np.float32)
        for place, clue in enumerate(clues):
            stacked[:, place] = clue
        return stacked

    @cached_property
    def whitening(self) -> Floats:
        """It is triangular, so its corner serves for the first margins alone."""
        assert self.cholesky is not None
        return np.triu(np.linalg.inv(self.cholesky).T)

    @cached_property
    def confusion(self) -> csr_array:
        """`confusions` as a table. It is sparse, since a transcriber has as many labels as clips."""
        labels, answers, weights = self.confusions.reshape(-1, 3).T
        return csr_array((weights, (labels.astype(int), answers.astype(int))), shape=[len(self.keep)] * 2)


class _View:
    """Some clips' responses to the first `count` probes, as a profile sees them."""

    def __init__(self, profile: BenignProfile, responses: Responses, count: int) -> None:
        self.profile, self.responses, self.count = profile, responses, count
        self.rows, self.row_of = (
            rows_of(profile.labels, each) for each in (responses.labels, responses.names)
        )
        self.likeness = np.arcsinh(
            Likeness(profile.likeness, profile.skill)(responses.sketches), dtype=np.float32
        )

    def of_labels(self) -> tuple[NDArray[Any], ...]:
        profile, rows, count = self.profile, self.rows, self.count
        flipped, to_carrier = self.responses.flipped[:, :count], self.responses.to_carrier[:, :count]
        answers, kept, strayed = self.responses.answers[:, :count], ~flipped, flipped & ~to_carrier
        keep = profile.keep[:, :count].clip(0.03, 0.97).astype(np.float32)
        pull = 2 * np.sqrt(profile.pull[:, :count], dtype=np.float32)[rows]
        landed = self.row_of[answers]
        landing = profile.landing[landed, np.arange(count)]
        return (
            np.where(kept, np.float32(1), np.float32(-1)),
            (np.log(keep / (1 - keep)) / 2)[rows],
            pull,
            profile.holds[:count],
            kept * -np.log(keep)[rows],
            flipped * -np.log(1 - keep)[rows],
            kept * pull,
            to_carrier,
            strayed * np.sqrt(4 * landing, dtype=np.float32),
            strayed * np.sqrt(4 * self._confusion(landed, landing), dtype=np.float32),
            # Where probes remove a trigger, the clip's true label shows again and again.
            self._agreement(answers, strayed),
            PRIOR_CLIPS / profile.clips[rows],
            self._likeness_to(rows[:, None]),
            strayed * self._likeness_to(landed),
            np.asarray(profile.skill),
        )

    def of_margins(self) -> tuple[NDArray[Any], ...]:
        means, scale, spread = self.profile.margins, self.profile.scale, self.profile.spread
        assert not (means is None or scale is None or spread is None)
        first = slice(1 + self.count)
        margins, challengers = self.responses.margins[:, first] / scale, self.responses.challengers[:, first]
        offsets = margins - means[self.rows, first]
        # What the earlier margins did not predict. The squares add up to the Mahalanobis distance.
        news = (offsets[:, None] @ self.profile.whitening[first, first])[:, 0]
        for_label, for_any_label = offsets / spread[first], (margins - means[-1, first]) / spread[first]
        sizes = np.arcsinh([margins, for_label, for_any_label, news, news**2 / 2], dtype=np.float32)
        to_carrier = self.responses.to_carrier[:, : self.count]
        likeness = self._likeness_to(self.row_of[challengers])
        return (
            *sizes[:, :, 1:],
            sizes[1, :, :1],
            sizes[0, :, :1],
            challengers[:, 1:] == challengers[:, :1],
            self._agreement(challengers[:, 1:], ~to_carrier),
            ~to_carrier * likeness[:, 1:],
            likeness[:, :1],
        )

    def _likeness_to(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        return np.take_along_axis(self.likeness, rows, 1)

    def _confusion(self, landed: NDArray[np.intp], landing: Floats) -> Floats:
        """The share of a label's benign flips that land where these did, smoothed towards `landing`."""
        of_label = self.profile.confusion[self.rows].toarray()
        of_pair = np.take_along_axis(of_label, landed, 1)
        return (of_pair + PRIOR_CLIPS * landing) / (of_label.sum(1, keepdims=True) + PRIOR_CLIPS)

    def _agreement(self, answers: NDArray[np.intp], counts: Flags) -> NDArray[np.float32]:
        """How many earlier probes gave the same answer. One that any clip would get counts little."""
        columns, clips = np.arange(self.count), np.arange(len(answers))[:, None]
        rows = self.row_of[answers]
        weights = counts * ((1 - self.profile.pull[:, : self.count]) ** 4)[rows, columns]
        # With each clip's answers sorted, equal ones stand in a run, and a running sum counts the earlier.
        order = answers.argsort(1, kind="stable")
        ranked, before = answers[clips, order], weights[clips, order]
        before = before.cumsum(1) - before
        before -= np.maximum.accumulate(before * (np.diff(ranked, axis=1, prepend=-1) != 0), axis=1)
        earlier = np.empty_like(before)
        earlier[clips, order] = before
        return weights * earlier / np.sqrt(columns + 1)


def margins_are_telling(benign: Responses) -> bool:
    """Whether the scores are worth reading, and not missing, rounded, saturated or made up."""
    sizes = np.abs(benign.margins[:, 1:])
    if not np.isfinite(benign.margins).all():
        return False
    # Rounding to three digits of the widest margin keeps the last bits from hiding a tie.
    _, tied = np.unique((sizes / (sizes.max() or 1)).round(3), return_counts=True)
    rates = Rates.of(benign, np.ones(len(sizes), bool))
    rows = rows_of(rates.labels, benign.labels)
    keep = (rates.kept[rows] - ~benign.flipped) / (rates.clips[rows] - 1)
    expected = np.where(benign.flipped, 1 - keep, keep)
    # Flips are compared with flips, and the rest with the rest, since even random scores set those apart.
    pairs = np.stack([sizes, expected], axis=2)
    for outcome in filter(np.any, (benign.flipped, ~benign.flipped)):
        pairs[outcome] -= pairs[outcome].mean(0)
    agree = pairs.prod(2).sum() > LEAST_CORRELATION * np.linalg.norm(pairs, axis=(0, 1)).prod()
    return bool(agree and tied.max() <= MOST_TIED * sizes.size)


def _confusions(benign: Responses, labels: list[Label], rows: NDArray[np.intp]) -> Floats:
    strayed = benign.flipped & ~benign.to_carrier
    clips, size = np.nonzero(strayed)[0], len(labels) + 1
    flips = rows[clips] * size + rows_of(labels, benign.names)[benign.answers[strayed]]
    pairs, which = np.unique(flips, return_inverse=True)
    return np.column_stack([*divmod(pairs, size), np.bincount(which, 1 / strayed.sum(1)[clips])])


def _margin_statistics(margins: Floats, rows: NDArray[np.intp], clips: Floats) -> tuple[Floats, ...]:
    """A profile's `margins`, `scale`, `spread` and `cholesky`."""
    scale = np.array(margins.std() or 1.0)
    overall = margins.mean(0) / scale
    offsets = margins / scale - overall
    totals = np.zeros((len(clips), len(overall)))
    np.add.at(totals, rows, offsets)
    # Each clip is set against the other clips of its label, as a new clip would be.
    residuals = offsets - (totals[rows] - offsets) / (clips[rows] - 1)
    covariance = residuals.T @ residuals / len(rows)
    variance = np.diag(covariance) + 1e-3
    # The fewer clips there are for each probe, the more the covariance is shrunk towards its diagonal.
    shrinkage = len(overall) / (2 * len(rows) + len(overall))
    cholesky = np.linalg.cholesky((1 - shrinkage) * covariance + np.diag(shrinkage * variance))
    return overall + totals / clips, scale, np.sqrt(variance), cholesky
