"""STEP as published (arXiv 2603.18103, Algorithms 1 and 2), and its two ablations.

The paper leaves the probes' settings, the scorer's polarity and the normalisation open. docs/method.md lists
our choices.
"""

import numpy as np
from scipy.special import expit

from step.method import Flags, Floats, Method, Responses
from step.probes import Dereverb, LowPass, Mix, Noise, Resample, Reverb, TapeStretch

DISTORTIONS = (
    Noise(10),
    Reverb(0.5),
    Dereverb(1.0),
    Dereverb(3.0),
    Resample(8000),
    LowPass(5000),
    LowPass(3000),
    TapeStretch(1.1),
    TapeStretch(0.9),
    TapeStretch(1.25),
    TapeStretch(0.8),
)
SHARES = (0.2, 0.35, 0.5)
DRAWS = 5
MIXES = tuple(Mix(share, draw=k * DRAWS + draw) for k, share in enumerate(SHARES) for draw in range(DRAWS))
NU = 0.05


class Paper(Method):
    """A linear one-class SVM for each branch of probes, fused by inverse variance."""

    def __init__(self, *, preserving: bool = True, breaking: bool = True) -> None:
        super().__init__()
        self.preserving, self.breaking = preserving, breaking
        self.probes = (DISTORTIONS if preserving else ()) + (MIXES if breaking else ())

    def fit(self, benign: Responses, right: Flags) -> None:
        self.fitted = {
            name: _fit_branch(profiles, mirrored=name == "preserving" and _at_origin(profiles))
            for name, profiles in self._profiles(benign).items()
        }

    def score(self, responses: Responses) -> Floats:
        branches = [(self.fitted[name], profiles) for name, profiles in self._profiles(responses).items()]
        total = sum(1 / branch["variance"] for branch, _ in branches)
        return np.sum([_normalised(b, profiles) / b["variance"] for b, profiles in branches], axis=0) / total

    def _profiles(self, responses: Responses) -> dict[str, Floats]:
        profiles = {}
        if self.preserving:
            profiles["preserving"] = responses.flipped[:, : len(DISTORTIONS)].astype(float)
        if self.breaking:
            profiles["breaking"] = responses.flipped[:, -len(MIXES) :].reshape(-1, len(SHARES), DRAWS).mean(2)
        return profiles


def _at_origin(profiles: Floats) -> bool:
    """Whether a share `NU` never flips. A linear one-class SVM cannot separate those from the origin."""
    return bool((profiles.sum(1) == 0).mean() >= NU)


def _fit_branch(profiles: Floats, *, mirrored: bool) -> dict:
    """Fit a branch that suspects few flips. If `mirrored`, the SVM sees `1 - flip` and suspects many."""
    # Imported here, as it takes a second and no other method needs it.
    from sklearn.svm import OneClassSVM

    seen = 1 - profiles if mirrored else profiles
    weights = (
        np.ones(seen.shape[1]) if _at_origin(seen) else OneClassSVM(kernel="linear", nu=NU).fit(seen).coef_[0]
    )
    weights = weights / weights.sum() * (-1 if mirrored else 1)
    low, median, high = np.percentile(_anomaly(weights, profiles), [5, 50, 95])
    branch = {"weights": weights.tolist(), "median": median, "spread": max(high - low, 0.1)}
    return branch | {"variance": max(float(_normalised(branch, profiles).var()), 1e-3)}


def _anomaly(weights: Floats, profiles: Floats) -> Floats:
    # A matrix product would round differently for each number of rows, so scores would depend on the batch.
    return -(profiles * weights).sum(1)


def _normalised(branch: dict, profiles: Floats) -> Floats:
    return expit(2 * (_anomaly(np.array(branch["weights"]), profiles) - branch["median"]) / branch["spread"])
