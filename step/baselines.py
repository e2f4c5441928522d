"""The four black-box detectors that the STEP paper compares itself with, at the settings it gives."""

import numpy as np

from step.method import Floats, Method, Responses
from step.probes import Clipping, Gain, LowPass, Mask, Mix, Noise, Reverb, TapeStretch


class Strip(Method):
    """STRIP: a trigger keeps the model sure of itself under another clip, so low entropy is suspicious."""

    probes = tuple(Mix(0.5, draw=draw) for draw in range(10))
    reads_entropy = True

    def score(self, responses: Responses) -> Floats:
        return -responses.answers.astype(float).mean(1)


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
    """TeCo: how much five corruptions disagree on the first of five severities that changes the label."""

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
        # In integers, so that equal deviations tie exactly whichever corruptions they come from.
        return np.sqrt(5 * (first**2).sum(1) - first.sum(1) ** 2) / 5
