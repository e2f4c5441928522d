"""A small network that turns the clues from any number of probes into the log odds of a trigger.

One layer reads each probe's clues, the results are weighed and added up over the probes that were asked, and
two more layers read the sum. `python -m benchmarks.detector_training` trains the weights in `networks.json`.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from step.method import Floats
from step.profile import Clues

WEIGHTS = Path(__file__).with_name("networks.json")

Weights = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Network:
    """Several networks that were trained apart stand side by side in one, since their mean is steadier."""

    read: Weights
    """[clues, units]"""
    probe_bias: Weights
    """[probes, units]"""
    probe_gain: Weights
    """[probes, units]"""
    hidden: Weights
    """[units, hidden units]"""
    count_bias: Weights
    """[2, hidden units]: a constant, and the weight of the logarithm of the number of probes."""
    out: Weights
    """[hidden units]"""

    def __call__(self, clues: Clues) -> Floats:
        """From `clues` about the first probes, to one number for each clip.

        Each product is of one clip's numbers alone. So the batch does not change even the last bit, and no
        product is large enough to wake BLAS's threads, which would then spin on the model's cores.
        """
        count = clues.shape[2]
        units = clues[:, : len(self.read)].swapaxes(1, 2) @ self.read
        # This is the same as adding the bias and clipping at zero, in one pass less.
        np.maximum(units, -self.probe_bias[:count], out=units)
        gain = self.probe_gain[:count] / np.float32(count**0.5)
        total = np.einsum("cpu,pu->cu", units, gain) + (self.probe_bias[:count] * gain).sum(0)
        bias = self.count_bias[0] + np.float32(np.log(count / 20)) * self.count_bias[1]
        hidden = np.maximum((total[:, None] @ self.hidden)[:, 0] + bias, 0)
        return (hidden * self.out).sum(1, dtype=float)


@cache
def shipped(name: str) -> Network:
    """The network `labels`, or the network `margins`."""
    arrays = json.loads(WEIGHTS.read_text())[name]
    return Network(**{key: np.array(values, np.float32) for key, values in arrays.items()})
