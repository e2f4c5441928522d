"""The simulated rig: a playback file in, a seeded recording and the truth about it out.

`simulate` loads on first use, so that reading a session does not import scipy.
"""

from typing import TYPE_CHECKING

from harness.rig.simulated.spec import SimulateSpec
from harness.rig.simulated.truth import Fault, Truth

if TYPE_CHECKING:
    from harness.rig.simulated.chain import simulate

__all__ = ["Fault", "SimulateSpec", "Truth", "simulate"]


def __getattr__(name: str) -> object:
    if name != "simulate":
        raise AttributeError(name)
    from harness.rig.simulated.chain import simulate

    return simulate
