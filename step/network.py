"""A small network that turns the clues from any number of probes into the log odds of a trigger.

One layer reads each probe's clues, the results are added up over the probes that were asked, and two more
layers read the sum. `python -m benchmarks.detector_training` trains the weights in `networks.json`.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from step.method import Floats

WEIGHTS = Path(__file__).with_name("networks.json")


@dataclass(frozen=True, eq=False)
class Network:
    """Each array's first axis runs over several networks that were trained apart. Their mean is steadier."""

    read: Floats
    """[networks, clues, units]"""
    probe_bias: Floats
    """[networks, probes, units]"""
    blend: Floats
    """[networks, units, units]"""
    probe_gain: Floats
    """[networks, probes, units]"""
    hidden: Floats
    """[networks, units, hidden units]"""
    count_bias: Floats
    """[networks, 2, hidden units]: a constant, and the weight of the logarithm of the number of probes."""
    out: Floats
    """[networks, hidden units]"""

    def __call__(self, clues: Floats) -> Floats:
        """From `clues` [clips, probes, clues] about the first probes, to one number for each clip."""
        count = clues.shape[1]
        units = (clues[:, None] @ self.read + self.probe_bias[:, :count]).clip(min=0)
        total = (units @ self.blend * self.probe_gain[:, :count]).sum(2) / count**0.5
        bias = self.count_bias[:, 0] + float(np.log(count / 20)) * self.count_bias[:, 1]
        hidden = ((total[:, :, None] @ self.hidden)[:, :, 0] + bias).clip(min=0)
        return (hidden * self.out).sum(2).mean(1)


@cache
def shipped(name: str) -> Network:
    """The network `labels`, or the network `margins`."""
    arrays = json.loads(WEIGHTS.read_text())[name]
    return Network(**{key: np.array(values) for key, values in arrays.items()})
