"""The four black-box detectors that the STEP paper compares itself with, at the settings it gives.

All four were published for images. These are their adaptations to audio.

- STRIP: Gao et al., "STRIP: A Defence Against Trojan Attacks on Deep Neural Networks", arXiv 1902.06531.
- SCALE-UP: Guo et al., "SCALE-UP: An Efficient Black-box Input-level Backdoor Detection via Analyzing Scaled
  Prediction Consistency", arXiv 2302.03251.
- NEO: Udeshi et al., "Model Agnostic Defence against Backdoor Attacks in Machine Learning", arXiv 1908.02203.
- TeCo: Liu et al., "Detecting Backdoors During the Inference Stage Based on Corruption Robustness
  Consistency", arXiv 2303.18191.
"""

import numpy as np

from step.method import Floats, Method, Responses
from step.probes import Clipping, Gain, LowPass, Mask, Mix, Noise, Reverb, TapeStretch


class Strip(Method):
    """STRIP: a trigger keeps the model confident in a mix with another clip, so low entropy is suspicious."""

    probes = tuple(Mix(0.5, draw=draw) for draw in range(10))
    reads_entropy = True

    def score(self, responses: Responses) -> Floats:
        return -responses.entropies.mean(1)


class ScaleUp(Method):
    """SCALE-UP: the share of amplified copies that keep the label."""

    probes = tuple(Gain(factor) for factor in (1.2, 1.4, 1.6, 1.8, 2.0))

    def score(self, responses: Responses) -> Floats:
        return 1 - responses.flipped.mean(1)


class Neo(Method):
    """NEO: the share of short masks that change the label, as one that covers a trigger would."""

    probes = tuple(Mask(draw) for draw in range(10))

    def score(self, responses: Responses) -> Floats:
        return responses.flipped.mean(1)


class TeCo(Method):
    """TeCo: the standard deviation, over five corruptions, of the lowest severity that changes the label."""

    probes = (
        *map(Noise, (30, 20, 10, 5, 0)),
        *map(LowPass, (6000, 4000, 3000, 2000, 1000)),
        *map(Reverb, (0.1, 0.2, 0.35, 0.5, 0.8)),
        *map(Clipping, (0.5, 0.3, 0.15, 0.07, 0.03)),
        *map(TapeStretch, (0.95, 0.9, 0.8, 0.7, 0.6)),
    )

    def score(self, responses: Responses) -> Floats:
        flipped = responses.flipped.reshape(-1, 5, 5)
        first = np.where(flipped.any(2), flipped.argmax(2) + 1, 6)
        # The sums are of integers, so equal deviations give exactly equal scores, with no rounding.
        return np.sqrt(5 * (first**2).sum(1) - first.sum(1) ** 2) / 5
