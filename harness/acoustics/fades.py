"""Raised-cosine fades, which keep the ends of a sound from clicking."""

import numpy as np
from numpy.typing import NDArray


def faded(
    samples: NDArray[np.floating],
    sample_rate: int,
    in_s: float,
    out_s: float | None = None,
    offset: float = 0.5,
) -> NDArray[np.floating]:
    """`samples` faded in over `in_s` seconds and out over `out_s`, which defaults to the same length.

    `offset` says where in its period a sample lies. The default is the middle, which makes the fades
    symmetric. With 0, the first sample is silent.
    """
    steps = np.arange(len(samples)) + offset
    ramp = np.minimum(steps / (in_s * sample_rate), (len(samples) - steps) / ((out_s or in_s) * sample_rate))
    return samples * np.sin(np.pi / 2 * np.minimum(ramp, 1)) ** 2
