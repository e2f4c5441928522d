"""A profile of how benign clips respond to the probes, and the clues that set a new clip against it.

Every clue is relative to the reference, and none depends on the scale of the scores or on what the labels
mean. That lets one network read the clues of any model. A probe's clues depend on no later probe.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from step.method import Flags, Floats, Responses
from step.model import Label
from step.rates import PRIOR_CLIPS, Rates, rows_of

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
        return cls(
            rates.labels,
            rates.clips,
            rates.kept / rates.clips,
            rates.pull,
            rates.holds,
            (pulled + PRIOR_CLIPS * overall) / (pulled.sum(0) + PRIOR_CLIPS),
            _confusions(benign, rates.labels, rows),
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

    def label_clues(self, responses: Responses, count: int) -> Floats:
        """[clips, the first `count` probes, clues], from the labels alone."""
        rows, answers = rows_of(self.labels, responses.labels), responses.answers[:, :count]
        landed, columns = self._rows(answers), np.arange(count)
        flipped, to_carrier = responses.flipped[:, :count], responses.to_carrier[:, :count]
        kept, strayed = ~flipped, flipped & ~to_carrier
        keep, pull = self.keep[rows, :count].clip(0.03, 0.97), 2 * np.sqrt(self.pull[rows, :count])
        surprise = -np.log(np.where(kept, keep, 1 - keep))
        landing = self.landing[landed, columns]
        return _stacked(
            2.0 * kept - 1,
            np.log(keep / (1 - keep)) / 2,
            pull,
            self.holds[:count],
            kept * surprise,
            flipped * surprise,
            kept * pull,
            to_carrier,
            strayed * 2 * np.sqrt(landing),
            strayed * 2 * np.sqrt(self._confusion(rows, landed, landing)),
            # Where probes remove a trigger, the clip's true label shows again and again.
            self._agreement(answers, strayed),
            PRIOR_CLIPS / self.clips[rows],
        )

    def margin_clues(self, responses: Responses, count: int) -> Floats:
        """[clips, the first `count` probes, clues], from the margins. A missing margin gives NaN."""
        assert not (
            self.margins is None or self.scale is None or self.spread is None or self.cholesky is None
        )
        first = slice(1 + count)
        margins, challengers = responses.margins[:, first] / self.scale, responses.challengers[:, first]
        offsets = margins - self.margins[rows_of(self.labels, responses.labels), first]
        for_label = offsets / self.spread[first]
        for_any_label = (margins - self.margins[-1, first]) / self.spread[first]
        # What the earlier margins did not predict. The squares add up to the Mahalanobis distance.
        news = solve_triangular(self.cholesky[first, first], offsets.T, lower=True, check_finite=False).T
        sizes = margins[:, 1:], for_label[:, 1:], for_any_label[:, 1:], news[:, 1:], news[:, 1:] ** 2 / 2
        return _stacked(
            *map(np.arcsinh, (*sizes, for_label[:, :1], margins[:, :1])),
            challengers[:, 1:] == challengers[:, :1],
            self._agreement(challengers[:, 1:], ~responses.to_carrier[:, :count]),
        )

    def _rows(self, answers: NDArray[Any]) -> NDArray[np.intp]:
        return rows_of(self.labels, answers.ravel().tolist()).reshape(answers.shape)

    def _confusion(self, rows: NDArray[np.intp], landed: NDArray[np.intp], landing: Floats) -> Floats:
        """The share of a label's benign flips that land where these did, smoothed towards `landing`."""
        size, seen = len(self.keep), self.confusions.reshape(-1, 3)
        of_label = np.bincount(seen[:, 0].astype(int), seen[:, 2], size)[rows, None]
        weight_of = dict(zip((seen[:, 0] * size + seen[:, 1]).tolist(), seen[:, 2].tolist(), strict=True))
        of_pair = [
            [weight_of.get(pair, 0) for pair in row] for row in (rows[:, None] * size + landed).tolist()
        ]
        return (of_pair + PRIOR_CLIPS * landing) / (of_label + PRIOR_CLIPS)

    def _agreement(self, answers: NDArray[Any], counts: Flags) -> Floats:
        """How many earlier probes gave the same answer. One that any clip would get counts little."""
        count = answers.shape[1]
        weights = counts * (1 - self.pull[self._rows(answers), np.arange(count)]) ** 4
        earlier = (answers[:, :, None] == answers[:, None]) & np.tri(count, k=-1, dtype=bool)
        return weights * (earlier * weights[:, None]).sum(2) / np.sqrt(np.arange(1, count + 1))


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


def _stacked(*clues: NDArray[Any]) -> Floats:
    return np.stack(np.broadcast_arrays(*clues), axis=2)


def _confusions(benign: Responses, labels: list[Label], rows: NDArray[np.intp]) -> Floats:
    strayed = benign.flipped & ~benign.to_carrier
    clips, size = np.nonzero(strayed)[0], len(labels) + 1
    flips = rows[clips] * size + rows_of(labels, benign.answers[strayed].tolist())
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
