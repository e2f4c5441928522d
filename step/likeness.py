"""A second opinion that owes nothing to the model: which label's reference clips does a clip sound like?

A triggered clip gets the attacker's label but still says something else. Linear discriminant analysis of the
clips' sketches is a weak classifier, but no backdoor can reach it. It is calibrated on clips that it has not
seen, so where sketches do not tell the labels apart, it has no opinion.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from step.method import Floats

# The covariance is shrunk this far towards its diagonal, and each label's mean as if by this many more clips.
SHRINKAGE, PRIOR_CLIPS = 0.3, 1
FOLDS = 4
# The discriminants are overconfident, so they are multiplied by the best of these.
TRUSTS = np.array([0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1])


@dataclass(frozen=True, eq=False)
class Likeness:
    weights: Floats
    """[features + 1, labels]. The last row is the bias."""
    skill: Floats
    """The mean likeness of unseen benign clips to their own label. Zero means no opinion."""

    @classmethod
    def of(cls, sketches: Floats, rows: NDArray[np.intp], labels: int) -> "Likeness":
        """Learn from clips whose labels have these `rows`, out of `labels` in all."""
        folds, skills = np.arange(len(rows)) % FOLDS, np.zeros(len(TRUSTS))
        for fold in (folds == each for each in range(FOLDS if len(rows) >= FOLDS else 0)):
            weights = _discriminants(sketches[~fold], rows[~fold], labels)
            ratios = _ratios(weights, sketches[fold], TRUSTS[:, None, None])
            skills += ratios[:, np.arange(fold.sum()), rows[fold]].sum(1) / len(rows)
        best = skills.round(6).argmax()
        return cls(TRUSTS[best] * _discriminants(sketches, rows, labels), skills[best])

    def __call__(self, sketches: Floats) -> Floats:
        """[clips, labels]: the log of how much likelier the sketch makes each label."""
        return _ratios(self.weights, sketches, np.ones((1, 1)))


def _discriminants(sketches: Floats, rows: NDArray[np.intp], labels: int) -> Floats:
    centre, members = sketches.mean(0), rows == np.arange(labels)[:, None]
    offsets, clips = sketches - centre, members.sum(1, keepdims=True) + PRIOR_CLIPS
    totals = members @ offsets
    # Each clip is set against the other clips of its label, as a new clip would be.
    residuals = offsets - (totals[rows] - offsets) / (clips[rows] - 1)
    covariance = residuals.T @ residuals / len(rows)
    covariance = (1 - SHRINKAGE) * covariance + np.diag(SHRINKAGE * np.diag(covariance) + 1e-3)
    means = totals / clips
    weights = np.linalg.solve(covariance, means.T)
    return np.vstack([weights, -((centre + means / 2) * weights.T).sum(1)])


def _ratios(weights: Floats, sketches: Floats, trust: Floats) -> Floats:
    """A label that had no clips has no weights, and nothing speaks for it or against it."""
    discriminants, known = trust * ((sketches[:, None] @ weights[:-1])[:, 0] + weights[-1]), weights.any(0)
    if known.any():
        discriminants[..., known] = log_softmax(discriminants[..., known], axis=-1) + np.log(known.sum())
    return discriminants
