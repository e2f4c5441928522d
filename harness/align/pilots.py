"""Whether a recording holds the attacker's loudspeaker at all.

Markers come from the talker's loudspeaker alone. If the other is unplugged, or a take is played through one
channel, every clip would seem whole and the attack would seem to fail. So the attacker's loudspeaker plays a
*pilot* sweep at each end of a take, and its clips count only if one of them is heard.
"""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from harness.align import dsp
from harness.align.result import Placement
from harness.align.scan import Track
from harness.align.stretch import Stretch
from harness.takes import markers

REACH_S = 0.1  # the attacker may be 34 m nearer or further than the talker
HEARD_Z = 6.0  # noise alone reaches about 4 within the lags that are searched
UNHEARD = "the attacker's loudspeaker is not heard. Check that the playback's second channel reaches it"


def confirmed(track: Track, stretches: Sequence[Stretch], placements: list[Placement]) -> list[Placement]:
    """One take's `placements`. Those of the attacker's clips are damaged if no pilot is heard."""
    take = stretches[0].piece.take
    expected_s = [
        end.clock.to_recording(at_s) for end in (stretches[0], stretches[-1]) for at_s in take.pilot_starts_s
    ]
    if not expected_s or any(_z(track, at_s) >= HEARD_Z for at_s in expected_s):
        return placements
    unheard = {"status": "damaged", "reason": UNHEARD}
    return [
        each.model_copy(update=unheard) if each.clip_id in take.attackers_clips else each
        for each in placements
    ]


def _z(track: Track, at_s: float) -> float:
    """The pilot's best correlation with the recording near `at_s`, in standard deviations of chance."""
    pilot, reach = markers.pilot(dsp.RATE), dsp.samples(REACH_S)
    size = dsp.fast_size(len(pilot) + 2 * reach + 1)
    heard = fft.rfft(track.audio.read(dsp.samples(at_s) - reach, len(pilot) + 2 * reach), size)
    cross = heard * dsp.whitener(dsp.power(heard), size) * fft.rfft(pilot, size).conj()
    correlation = fft.irfft(cross, size)
    return float(np.abs(correlation[: 2 * reach + 1]).max() / (correlation.std() + dsp.TINY))
