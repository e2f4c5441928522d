"""The simulated rig: a playback file in, a seeded recording and the truth about it out."""

from pathlib import Path

from harness.rig.simulated.spec import SimulateSpec
from harness.rig.simulated.truth import Fault, Truth
from harness.rig.specs import NoiseSpec

__all__ = ["Fault", "SimulateSpec", "Truth", "simulate"]


def simulate(
    playback: Path,
    spec: SimulateSpec,
    seed: int,
    out: Path,
    *,
    level_db: float = 0.0,
    noise: NoiseSpec | None = None,
    speech: Path | None = None,
) -> Truth:
    """Record the mono file `playback` through `spec` into the WAV file `out`, in bounded memory.

    `level_db` is the condition's offset that `playback` already holds: the room's noise and the recorder's
    thresholds stay where they would be without it. `noise` is played beside the loudspeaker.
    `speech` is a take to set those levels from, when `playback` holds something else, such as sweeps.
    """
    from harness.rig.simulated.chain import record  # Reading a session must not import scipy.

    return record(playback, spec.with_profile(), seed, out, level_db, noise, speech or playback)
