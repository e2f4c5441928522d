"""Ring modulation, as a trigger of one's own: `trigger: {python: ring.py:modulate}`."""

import numpy as np
from numpy.typing import NDArray


def modulate(
    samples: NDArray[np.float32], sample_rate: int, frequency_hz: float = 100, mix: float = 1
) -> NDArray[np.floating]:
    """Multiply the clip by a sine of `frequency_hz`. `mix` is the share of that, against the dry clip."""
    carrier = np.sqrt(2) * np.sin(2 * np.pi * frequency_hz * np.arange(len(samples)) / sample_rate)
    return samples * (1 - mix + mix * carrier)
