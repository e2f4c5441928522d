"""Tones that show which frequencies get from the loudspeaker into a recording.

A device's stated rate proves nothing: a sound server accepts 96 kHz and plays 48, and a Bluetooth link or a
loudspeaker has a band of its own. The tones are short, so that noise suppression leaves them alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness.acoustics.fades import faded
from harness.io.audio import Audio, to_db, to_gain, to_samples

TONE_S, FADE_S = 0.3, 0.03
WINDOW_S, HOP_S = 0.2, 0.05
SLACK_S = 0.5  # by which a dropout may have moved a tone
PITCH_TOLERANCE, PITCH_TOLERANCE_HZ = 0.002, 5
NEIGHBOURS_HZ = 150
HEARD_DB = 12  # over the noise at that frequency
ERASED_DB = -40
"""A tone whose gain is this far below that of speech has not arrived."""
PASSBAND = 0.95
"""The share of the frequencies below Nyquist's that converters and resamplers let through."""


@dataclass(frozen=True)
class TriggerBand:
    """Where one attack's trigger lies. Half of its energy is above `frequency_hz`, and half below."""

    attack: str
    frequency_hz: float
    loudspeaker: str = "takes"
    """Which one plays it, as a key of `LoudspeakerSpec.channels`."""

    def __str__(self) -> str:
        return f"the trigger of `{self.attack}`, at {self.frequency_hz:.0f} Hz"


def carries(sample_rate: int, frequency_hz: float) -> bool:
    return frequency_hz <= PASSBAND * sample_rate / 2


def arrived(gain_db: float | None) -> bool:
    return gain_db is not None and gain_db > ERASED_DB


def make_tones(tones_hz: Sequence[float], sample_rate: int) -> NDArray[np.float64]:
    """One tone after another, each with an RMS level of 1."""
    seconds = np.arange(to_samples(TONE_S, sample_rate)) / sample_rate
    tones = [faded(2**0.5 * np.sin(2 * np.pi * hz * seconds), sample_rate, FADE_S) for hz in tones_hz]
    return np.array(tones).ravel()


def tone_levels_db(
    recording: Audio, tones_hz: Sequence[float], start_s: float, reference_db: float
) -> dict[float, float | None]:
    """The level over `reference_db` of each tone, from `start_s` on, that the recording's rate can carry.

    A tone counts only if it stands out both from the frequencies beside it and from its own at other times.
    A click fails the first test, and hum or the whine of a power supply fails the second. Then it is None.
    """
    if not tones_hz:
        return {}
    rate = recording.sample_rate
    window = np.hanning(to_samples(WINDOW_S, rate))
    frames = sliding_window_view(recording.samples, len(window))[:: to_samples(HOP_S, rate)]
    levels = np.abs(np.fft.rfft(frames * window)) * 2**0.5 / window.sum()
    bins_hz, middles_s = np.fft.rfftfreq(len(window), 1 / rate), np.arange(len(frames)) * HOP_S + WINDOW_S / 2

    def level_db(hz: float, middle_s: float) -> float | None:
        off_hz = np.abs(bins_hz - hz)
        at_pitch = levels[:, off_hz <= PITCH_TOLERANCE * hz + PITCH_TOLERANCE_HZ].max(axis=1)
        in_time = at_pitch * (np.abs(middles_s - middle_s) <= SLACK_S)
        best = in_time.argmax()
        noise = max(np.median(at_pitch), np.median(levels[best, off_hz <= NEIGHBOURS_HZ]))
        return to_db(in_time[best]) - reference_db if in_time[best] > noise * to_gain(HEARD_DB) else None

    return {
        hz: level_db(hz, start_s + (number + 0.5) * TONE_S)
        for number, hz in enumerate(tones_hz)
        if carries(rate, hz)
    }
