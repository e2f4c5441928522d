"""The default method: a likelihood ratio of a triggered clip against a benign one."""

import numpy as np
from scipy.special import expit, logit, logsumexp

from step.method import Floats, Method, Responses
from step.paper import DISTORTIONS, MIXES

FRAGILITY = np.linspace(-4, 4, 17)
PRIOR = -0.5 * (FRAGILITY / 1.5) ** 2


class Sequential(Method):
    """Benign clips have one latent fragility. A trigger resists mixing, and may die of any distortion."""

    learns = drops_mistakes = True
    probes = DISTORTIONS + MIXES

    def limit(self, max_queries: int) -> None:
        self.probes = self.probes[: max_queries - 1]

    def fit(self, benign: Responses) -> None:
        rates = (benign.flipped.sum(0) + 0.5) / (len(benign.labels) + 1)
        self.fitted = {"difficulty": (1.4 * logit(rates)).tolist()}

    def score(self, responses: Responses) -> Floats:
        benign = expit(FRAGILITY[:, None] + self.fitted["difficulty"])
        mixing = np.arange(len(self.probes)) >= len(DISTORTIONS)

        def evidence(flip: Floats) -> Floats:
            each = np.log(np.where(responses.flipped[:, None], flip, 1 - flip))
            return logsumexp(each.sum(2) + PRIOR, axis=1)

        robust = evidence(np.where(mixing, 0.15 * benign, 0.3))
        fragile = evidence(np.where(mixing, 0.8 * benign, 0.4))
        return np.logaddexp(robust, fragile) - evidence(benign)
