"""The simulated rig: a playback file in, a seeded recording and the truth about it out."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.rig.simulated.spec import SimulateSpec
from harness.rig.simulated.truth import Fault, Truth
from harness.rig.specs import NoiseSpec

if TYPE_CHECKING:
    from harness.acoustics.levels import Spectrum

__all__ = ["Fault", "SimulateSpec", "Truth", "simulate"]


def simulate(
    playback: Path,
    spec: SimulateSpec,
    seed: int,
    out: Path,
    *,
    level_db: float = 0.0,
    noise: NoiseSpec | None = None,
    speech: "Spectrum | None" = None,
    restarts_s: Sequence[float] = (),
) -> Truth:
    """Record the mono file `playback` through `spec` into the WAV file `out`, in bounded memory.

    `seed` decides the noise and the dropouts. `noise` is played beside the loudspeaker.
    `speech` is the played speech that the noise and the recorder's thresholds are set for, and defaults to
    all of `playback`. `level_db` is the condition's offset, which `playback` and `speech` already hold: the
    noise and the thresholds stay where they would be without it.
    At the playback times `restarts_s`, gain control forgets what it has heard.
    """
    from harness.rig.simulated.chain import record  # Reading a session must not import scipy.

    return record(playback, spec.with_profile(), seed, out, level_db, noise, speech, restarts_s)
