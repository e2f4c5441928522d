"""What phones do to levels: gain control, a noise gate and noise suppression. None of them adds delay.

They are textbook designs with typical time constants, and model no particular phone.
"""

import math
from collections.abc import Callable, Sequence
from itertools import chain, count

import numpy as np
from scipy import fft

from harness.acoustics.stream import Blocks, delayed, in_blocks_of, silence
from harness.io.audio import to_gain, to_samples

FRAME_S = 0.005
AGC_ATTACK_S, AGC_RELEASE_S = 0.02, 0.5
GATE_HOLD_S, GATE_RELEASE_S, GATE_DEPTH_DB = 0.05, 0.02, -60
SUPPRESSOR_HOP_S, SUPPRESSOR_SMOOTHING_S, SUPPRESSOR_RISE_DB_PER_S = 0.016, 0.06, 10


def gain_controlled(
    blocks: Blocks, sample_rate: int, target: float, range_db: float, restarts_s: Sequence[float] = ()
) -> Blocks:
    """Steer the RMS level towards `target`: quickly down after a loud sound, slowly up in a pause.

    At each of `restarts_s` the gain returns to unity, so that a loud clip does not turn down the next one.
    """
    attack, release = (1 - math.exp(-FRAME_S / time_s) for time_s in (AGC_ATTACK_S, AGC_RELEASE_S))
    most, envelope = to_gain(range_db), target
    restarts = {to_samples(at_s, sample_rate) // to_samples(FRAME_S, sample_rate) for at_s in restarts_s}
    frames = count()

    def gain(level: float) -> float:
        nonlocal envelope
        if next(frames) in restarts:
            envelope = target
        envelope += (attack if level > envelope else release) * (level - envelope)
        return most if envelope * most <= target else max(target / envelope, 1 / most)

    return _with_gain(blocks, sample_rate, gain)


def gated(blocks: Blocks, sample_rate: int, threshold: float) -> Blocks:
    """Fade out once the RMS level has stayed under `threshold` for a moment, and open at once above it."""
    closed, quiet_s = to_gain(GATE_DEPTH_DB), math.inf

    def gain(level: float) -> float:
        nonlocal quiet_s
        quiet_s = 0.0 if level >= threshold else quiet_s + FRAME_S
        return max(math.exp(-max(quiet_s - GATE_HOLD_S, 0) / GATE_RELEASE_S), closed)

    return _with_gain(blocks, sample_rate, gain)


def _with_gain(blocks: Blocks, sample_rate: int, gain: Callable[[float], float]) -> Blocks:
    """Apply the gain that each frame's level calls for, ramping to it over that frame."""
    size = to_samples(FRAME_S, sample_rate)
    ramp = np.arange(1, size + 1, dtype=np.float32) / size
    last = 1.0
    for block in in_blocks_of(blocks, 1000 * size):
        frames = np.pad(block, (0, -len(block) % size)).reshape(-1, size)
        levels = np.sqrt(np.einsum("ij,ij->i", frames, frames) / size)
        gains = np.array([last, *map(gain, levels.tolist())], np.float32)[:, None]
        last = float(gains[-1, 0])
        frames *= gains[:-1] + np.diff(gains, axis=0) * ramp
        yield frames.ravel()[: len(block)]


def suppressed(blocks: Blocks, sample_rate: int, depth_db: float) -> Blocks:
    """Spectral subtraction. The noise is each bin's recent minimum, so steady tones are removed too."""
    hop = to_samples(SUPPRESSOR_HOP_S, sample_rate)
    window = np.sin(np.pi * np.arange(2 * hop) / (2 * hop)).astype(np.float32)
    smoothing = 1 - math.exp(-SUPPRESSOR_HOP_S / SUPPRESSOR_SMOOTHING_S)
    rise = to_gain(SUPPRESSOR_RISE_DB_PER_S * SUPPRESSOR_HOP_S) ** 2

    def overlap_added() -> Blocks:
        held_in, held_out = np.zeros((2, 1, hop), np.float32)
        level = noise = None
        for block in in_blocks_of(chain(blocks, silence(hop)), 256 * hop):
            hops = np.vstack([held_in, np.pad(block, (0, -len(block) % hop)).reshape(-1, hop)])
            spectra = fft.rfft(np.hstack([hops[:-1], hops[1:]]) * window)
            powers = np.square(np.abs(spectra)) + 1e-12
            if level is None or noise is None:
                level = noise = np.median(powers, axis=0)
            shares = np.empty_like(powers)
            for index, power in enumerate(powers):
                level = level + smoothing * (power - level)
                noise = np.minimum(noise * rise, level)
                shares[index] = noise / level
            # The minimum underestimates the mean noise, and real suppressors also subtract more than that.
            frames = fft.irfft(spectra * np.maximum(1 - 4 * shares, to_gain(-depth_db))) * window
            yield (frames[:, :hop] + np.vstack([held_out, frames[:-1, hop:]])).ravel()[: len(block)]
            held_in, held_out = hops[-1:], frames[-1:, hop:]

    return delayed(overlap_added(), -hop)
