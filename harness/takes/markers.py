"""The coded marker that is played before and after every clip.

A marker is a *sync* followed by a *word*, both within the telephone band.

- The sync is a rising sweep, the same in every marker, so one search finds the markers of any take.
- The word is a falling sweep that is divided into `CHIPS` chips, each multiplied by +1 or -1. The signs
  are the take's code times a pattern for the marker's index, so one marker names its take and its place.
- A faint buzz fills the band above, up to the take's Nyquist frequency. It measures a recorder's bandwidth.

Sweeps, unlike noise, have a low crest factor and survive low-bit-rate codecs and spectral gates.
"""

import functools
import hashlib
import math
from collections.abc import Iterable

import numpy as np

from harness.acoustics.fades import faded
from harness.io.audio import Samples, rms, to_db, to_gain, to_samples

LOW_HZ = 300.0
HIGH_HZ = 3500.0
SYNC_S = 0.096
WORD_S = 0.096
MARKER_S = SYNC_S + WORD_S
CHIPS = 96
WORD_HZ = (3000.0, 700.0)  # switching the sign widens the sweep by about 500 Hz each way
PILOT_S = 1.0
FADE_S = 0.004
BUZZ_LOW_HZ = 4000.0
BUZZ_PERIOD_S = 0.008
BUZZ_DB = -12.0
MIN_MARKER_DB = -40.0  # before the playback gain, so that a take of silent clips can still be found


def signs(text: str) -> Samples:
    """`CHIPS` values of +1 or -1, from a hash so that they are the same under every version of numpy."""
    digest = np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8)
    return 1 - 2 * np.unpackbits(digest)[:CHIPS].astype(np.float32)


@functools.cache
def index_signs(index: int) -> Samples:
    return signs(f"marker {index}")


@functools.cache
def sync(sample_rate: int) -> Samples:
    return _sweep(LOW_HZ, HIGH_HZ, SYNC_S, sample_rate)


@functools.cache
def pilot(sample_rate: int) -> Samples:
    """A slow sweep at an RMS of 1, by which the attacker's loudspeaker shows that it is playing."""
    return _at_unit_level(_sweep(HIGH_HZ, LOW_HZ, PILOT_S, sample_rate))


@functools.cache
def chip_shapes(sample_rate: int) -> Samples:
    """Each chip's part of the word, `[CHIPS, samples]`. Neighbours cross-fade to keep the word in band."""
    carrier = _sweep(*WORD_HZ, WORD_S, sample_rate)
    position = np.arange(len(carrier)) / sample_rate / WORD_S * CHIPS
    distance = np.abs(position - (np.arange(CHIPS)[:, None] + 0.5))
    return (np.cos(np.pi / 2 * np.minimum(distance, 1)) ** 2 * carrier).astype(np.float32)


def marker(code: str, index: int, sample_rate: int) -> Samples:
    """Marker number `index` of the take with this code, at an RMS of 1."""
    word = (signs(code) * index_signs(index)) @ chip_shapes(sample_rate)
    samples = np.concatenate([_at_unit_level(sync(sample_rate)), _at_unit_level(word)])
    return _at_unit_level(samples + _buzz(len(samples), sample_rate) * np.float32(to_gain(BUZZ_DB)))


def _at_unit_level(samples: Samples) -> Samples:
    return samples * np.float32(math.sqrt(len(samples) / float(samples @ samples)))


def buzz_high_hz(sample_rate: int) -> float:
    return 0.48 * sample_rate


@functools.cache
def _buzz(length: int, sample_rate: int) -> Samples:
    """A comb of tones with Schroeder's phases, which is flat over any one period, at an RMS of 1."""
    tones_hz = np.arange(BUZZ_LOW_HZ, buzz_high_hz(sample_rate), 1 / BUZZ_PERIOD_S)
    time_s = np.arange(length) / sample_rate
    samples = np.zeros(length)
    for number, tone_hz in enumerate(tones_hz):
        samples += np.cos(2 * np.pi * tone_hz * time_s + np.pi * number**2 / len(tones_hz))
    buzz = faded(samples, sample_rate, FADE_S, offset=0)
    return (buzz / rms(buzz)).astype(np.float32)


def _sweep(first_hz: float, last_hz: float, duration_s: float, sample_rate: int) -> Samples:
    from scipy import signal  # Reading a take must not import it.

    time_s = np.arange(to_samples(duration_s, sample_rate)) / sample_rate
    sweep = signal.chirp(time_s, first_hz, duration_s, last_hz, phi=-90)
    return faded(sweep, sample_rate, FADE_S, offset=0).astype(np.float32)


def marker_level_db(clips: Iterable[Samples], sample_rate: int) -> float:
    """A marker level no louder than these clips, so that gain control does not turn the clips down.

    It is the level of all clips together, or that of a typical clip's loudest part if this is lower.
    """
    window = to_samples(MARKER_S, sample_rate)
    energy, length, loudest = 0.0, 0, []
    for samples in clips:
        energies = np.add.reduceat(np.square(samples), np.arange(0, len(samples), window))
        energy += float(energies.sum())
        length += len(samples)
        loudest.append(float(energies.max()) / min(window, len(samples)))
    power = min(energy / length, float(np.median(loudest))) if length else 0.0
    return round(max(to_db(math.sqrt(power)), MIN_MARKER_DB), 1)
