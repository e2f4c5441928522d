"""Raised-cosine fades, which keep the ends of a sound from clicking."""

import numpy as np
from numpy.typing import NDArray


def faded(
    samples: NDArray[np.floating], sample_rate: int, in_s: float, out_s: float | None = None
) -> NDArray[np.floating]:
    """`samples` faded in over `in_s` seconds and out over `out_s`, which defaults to the same length."""
    steps = np.arange(len(samples)) + 0.5
    ramp = np.minimum(steps / (in_s * sample_rate), steps[::-1] / ((out_s or in_s) * sample_rate))
    return samples * np.sin(np.pi / 2 * np.minimum(ramp, 1)) ** 2
