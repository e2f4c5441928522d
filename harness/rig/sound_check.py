"""A few seconds of test sound, and what its recordings say about the set-up.

The sound is noise in the speech band, broken into syllables so that noise suppression leaves it alone. It
swells from silence, which spares ears and wakes a sleeping loudspeaker, and ends in a burst that peaks as
high as the takes do. A recorder has *heard* it if the burst is found by correlation: a passing voice or a
fan raises the level too, but does not correlate. After the burst comes a short tone for each trigger
that lies outside the speech band.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.io.audio import Audio, Samples, rms, to_db, to_gain, to_samples
from harness.rig.bands import make_tones, tone_levels_db
from harness.rig.recording import CLIPPING_DB

SAMPLE_RATE = 16_000
BAND_HZ = (300, 3400)
SYLLABLE_HZ = 5
SILENCE_S = 0.6
SWELL_S = 2.0
SWELL_DB = (-36, -6)
BURST_S = 0.8
FLOOR_WINDOW_S = 0.3
HEARD_SCORE = 8.0  # standard deviations; chance reaches about 5 over a few seconds
CLIPPED_SAMPLES = 3
LOW_SNR_DB = 15
HIGHEST_SNR_DB = 90

PERMISSION = (
    "On macOS, allow your terminal under System Settings > Privacy & Security > Microphone. "
    "On Windows, see Settings > Privacy & security > Microphone."
)


@dataclass(frozen=True)
class CheckResult:
    """What one recorder heard of the test sound. `snr_db` is None if it did not hear it."""

    peak_db: float
    silent: bool
    clipped: bool
    snr_db: float | None
    tones_db: dict[float, float | None] = field(default_factory=dict)
    """The gain at each tone that its rate can carry, relative to the speech band. None if it is not heard."""


@dataclass(frozen=True)
class _Burst:
    """The burst in a recording. Its level and that of the quietest stretch are both in the speech band."""

    start_s: float
    level_db: float
    floor_db: float


def check_sound(peak_db: float, tones_hz: Sequence[float] = (), sample_rate: int = SAMPLE_RATE) -> Audio:
    """The test sound, with a peak of `peak_db` dBFS. Its tones have the burst's RMS level."""
    seconds = np.arange(to_samples(SWELL_S + BURST_S, SAMPLE_RATE)) / SAMPLE_RATE
    noise = speech_band_noise(SWELL_S + BURST_S, seed=0)
    level_db = np.where(seconds < SWELL_S, np.interp(seconds, (0, SWELL_S), SWELL_DB), 0)
    sound = noise * np.abs(np.sin(np.pi * SYLLABLE_HZ * seconds)) * 10 ** (level_db / 20)
    tones = make_tones(tones_hz, sample_rate) * rms(sound[-to_samples(BURST_S, SAMPLE_RATE) :])
    opening = np.pad(sound, (to_samples(SILENCE_S, SAMPLE_RATE), 0)).astype(np.float32)
    # Resampling uncovers peaks that lay between the samples.
    opening = Audio(opening, SAMPLE_RATE).resampled(sample_rate).samples
    samples = np.concatenate([opening, tones], dtype=np.float32)
    return Audio(samples * np.float32(to_gain(peak_db) / np.abs(samples).max()), sample_rate)


def speech_band_noise(duration_s: float, seed: int) -> np.ndarray:
    length = to_samples(duration_s, SAMPLE_RATE)
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(length))
    return np.fft.irfft(spectrum * _in_band(length), length)


def clips(samples: Samples) -> bool:
    return bool(np.count_nonzero(np.abs(samples) > to_gain(CLIPPING_DB)) >= CLIPPED_SAMPLES)


def examine(recording: Audio, tones_hz: Sequence[float] = ()) -> CheckResult:
    peak, clipped = float(np.abs(recording.samples).max(initial=0)), clips(recording.samples)
    burst = _find_burst(recording.resampled(SAMPLE_RATE).samples) if peak else None
    if burst is None:
        return CheckResult(to_db(peak), peak == 0, clipped, None)
    snr_db = min(burst.level_db - burst.floor_db, HIGHEST_SNR_DB)
    tones_db = tone_levels_db(recording, tones_hz, burst.start_s + BURST_S, burst.level_db)
    return CheckResult(to_db(peak), False, clipped, snr_db, tones_db)


def faults(results: Mapping[str, CheckResult], loudspeaker: str) -> list[str]:
    """The faults that would spoil the recordings, each with its cure."""
    found = []
    nobody_heard = unheard(results, loudspeaker)
    for name, result in results.items():
        if result.silent:
            found.append(f"`{name}` records only zeros. Unmute it. {PERMISSION}")
        elif result.clipped:
            found.append(f"`{name}` clips. Lower its input gain, or turn the loudspeaker down.")
        elif result.snr_db is None and not nobody_heard:
            found.append(
                f"`{name}` does not hear the loudspeaker, though others do. Check its channel, cable and "
                "phantom power. `harness devices` shows which input moves when you tap it."
            )
    return found + nobody_heard


def unheard(results: Mapping[str, CheckResult], loudspeaker: str) -> list[str]:
    """The one fault that is the loudspeaker's, if it has it."""
    if any(result.snr_db is not None for result in results.values()):
        return []
    return [
        f"No recorder heard the loudspeaker, {loudspeaker}. If you heard nothing either, it is the "
        "wrong device or channel, switched off, turned down or only now awake."
    ]


def _in_band(length: int) -> np.ndarray:
    frequencies = np.fft.rfftfreq(length, 1 / SAMPLE_RATE)
    return (frequencies >= BAND_HZ[0]) & (frequencies <= BAND_HZ[1])


def _find_burst(samples: Samples) -> _Burst | None:
    burst = check_sound(0).samples[-to_samples(BURST_S, SAMPLE_RATE) :]
    if len(samples) < 2 * len(burst):
        return None
    spectrum = np.fft.rfft(samples.astype(np.float64)) * _in_band(len(samples))
    # Correlate by phase alone, so that hum and the loudspeaker's response do not favour any frequency.
    cross = spectrum * np.conj(np.fft.rfft(burst, len(samples)))
    match = np.abs(np.fft.irfft(cross / np.maximum(np.abs(cross), 1e-30), len(samples)))
    start = int(match.argmax())
    # Compare the peak with nearby lags only, because a slammed door raises every lag that overlaps it.
    around = match[max(start - len(burst) // 2, 0) : start + len(burst) // 2]
    if match[start] <= HEARD_SCORE * rms(around):
        return None
    speech_band = np.fft.irfft(spectrum, len(samples))
    window = to_samples(FLOOR_WINDOW_S, SAMPLE_RATE)
    first = int(np.flatnonzero(samples)[0])  # many devices begin with zeros, which are not their floor
    starts = range(min(first, len(samples) - window), len(samples) - window + 1, window // 2)
    floor = min(rms(speech_band[at : at + window]) for at in starts)
    signal = np.sqrt(max(rms(speech_band[start : start + len(burst)]) ** 2 - floor**2, 0))
    return _Burst(start / SAMPLE_RATE, to_db(signal), to_db(floor))
