"""The impulse response of a rectangular room, by pyroomacoustics' image-source method."""

import math
from functools import lru_cache

import numpy as np

from harness.acoustics.decay import DIRECT_S, measure_decay
from harness.acoustics.profile import SPEED_OF_SOUND_M_S, Point, Shoebox
from harness.io.audio import Samples, to_samples

SHOEBOX_RATE = 48_000


@lru_cache(maxsize=32)
def shoebox_impulse(shoebox: Shoebox, distance_m: float, source_m: Point) -> tuple[Samples, int, float]:
    """The response at its physical level, its sample rate, and the time of its direct sound.

    The sound starts at `source_m`, and the microphone is `distance_m` from the room's own loudspeaker.
    """
    import pyroomacoustics  # It is slow to import, and measured rooms do not need it.

    length, width, height = shoebox.size_m
    mean_free_path_m = 2 * length * width * height / (length * width + length * height + width * height)
    walls_met = SPEED_OF_SOUND_M_S * shoebox.rt60_s / mean_free_path_m
    room = pyroomacoustics.ShoeBox(
        shoebox.size_m,
        fs=SHOEBOX_RATE,
        materials=pyroomacoustics.Material(1 - 10 ** (-6 / walls_met)),  # Eyring's formula
        max_order=shoebox.reflection_order,
    )
    room.set_sound_speed(SPEED_OF_SOUND_M_S)
    microphone_m = shoebox.microphone_m(distance_m)
    room.add_source(list(source_m)).add_microphone(microphone_m)
    room.compute_rir()
    filter_delay = pyroomacoustics.constants.get("frac_delay_length") // 2
    direct_s = math.dist(source_m, microphone_m) / SPEED_OF_SOUND_M_S + filter_delay / SHOEBOX_RATE
    samples = room.rir[0][0][: to_samples(direct_s + 1.2 * shoebox.rt60_s, SHOEBOX_RATE)]
    return _with_decay(samples, direct_s, shoebox.rt60_s), SHOEBOX_RATE, direct_s


def _with_decay(samples: np.ndarray, direct_s: float, rt60_s: float) -> Samples:
    """Steepen the decay until it measures as `rt60_s`.

    Bare walls scatter no sound, so a shoebox room reverberates up to twice as long as the formulas for a
    diffuse field predict.
    """
    since_direct_s = np.maximum(np.arange(len(samples)) / SHOEBOX_RATE - direct_s, 0)
    reverberation_starts = to_samples(direct_s + DIRECT_S, SHOEBOX_RATE)
    for _ in range(4):
        if found_s := measure_decay(samples[reverberation_starts:], SHOEBOX_RATE).rt60_s:
            samples = samples * np.exp(-math.log(1000) * (1 / rt60_s - 1 / found_s) * since_direct_s)
    return samples.astype(np.float32)
