"""What the self-test plays. It is all noise, tones and a hum.

    opening | a take of: loud, quiet, faint, steady, tones, vowels, filler ..., again | silence

The opening comes first, before an echo canceller has anything to learn from. The rest is an ordinary take, so
the aligner of a run judges it.
"""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness.acoustics.fades import faded
from harness.io.audio import Audio, read_wav, rms, to_gain, to_samples, write_wav
from harness.rig.bands import carries, make_tones
from harness.rig.sound_check import SAMPLE_RATE, speech_band_noise
from harness.takes import Source, Take, estimate_duration_s, write_takes
from harness.takes.playback import MIN_SAMPLE_RATE

CREST_DB = 14
"""By how much the loud sounds' peaks may exceed their RMS level."""
SILENCE_S, CLOSING_S = 1.0, 2.0
PULSE_S, PERIOD_S, FADE_S = 0.2, 0.5, 0.02
QUIET_DB, FAINT_DB = -15, -30
STEADY_S = 11  # WebRTC's noise suppression takes 7 s to learn a sound
FILLER_S = 4
TONES_HZ = (
    63,
    125,
    250,
    500,
    *range(1000, 8000, 1000),
    *range(8000, 20_001, 2000),
    21_000,
    25_000,
    30_000,
    40_000,
)


@dataclass(frozen=True)
class Programme:
    playback: Path
    take: Take
    take_s: float
    """Where the take starts in the playback."""
    sounds: dict[str, Audio]
    """The opening and each clip, as played."""
    tones_hz: tuple[float, ...]

    def start_s(self, sound: str) -> float:
        """Where a sound starts in the playback."""
        starts_s = {slot.clip_id: self.take_s + slot.start_s for slot in self.take.slots}
        return SILENCE_S if sound == "opening" else starts_s[sound]


def write_programme(folder: Path, sample_rate: int, peak_db: float, duration_s: float) -> Programme:
    """Write a playback that stays under `peak_db`. Filler brings it to about `duration_s`."""
    rate, gain = max(sample_rate, MIN_SAMPLE_RATE), to_gain(peak_db - CREST_DB)

    def played(samples: NDArray[np.floating], own_rate: int = SAMPLE_RATE) -> Audio:
        return Audio((samples * gain).astype(np.float32), own_rate).resampled(rate)

    tones_hz = tuple(hz for hz in TONES_HZ if carries(sample_rate, hz))
    opening = played(_pulsed(4, seed=1))
    clips = {
        "loud": played(_pulsed(3, seed=2)),
        "quiet": played(_pulsed(3, seed=3) * to_gain(QUIET_DB)),
        "faint": played(_pulsed(2, seed=4) * to_gain(FAINT_DB)),
        "steady": played(_noise(STEADY_S, seed=5) * math.sqrt(PULSE_S / PERIOD_S)),  # the pulses' mean power
        "tones": played(make_tones(tones_hz, rate), rate),
        "vowels": played(_vowels(6)),
    }
    before = np.pad(opening.samples, (to_samples(SILENCE_S, rate), 0))
    spare_s = duration_s - len(before) / rate - CLOSING_S
    again = played(_pulsed(3, seed=6))
    while estimate_duration_s([*(clip.duration_s for clip in (*clips.values(), again)), FILLER_S]) < spare_s:
        clips[f"filler-{len(clips)}"] = played(_wavering(FILLER_S, seed=10 + len(clips)))
    clips["again"] = again
    sources = [
        Source(name, name, clip.duration_s, partial(clips.__getitem__, name)) for name, clip in clips.items()
    ]
    (take,) = write_takes(
        folder,
        sources,
        condition="selftest",
        sample_rate=rate,
        gain_db=0,
        marker_db=peak_db - CREST_DB,
        max_duration_s=math.inf,
    )
    # This touches only the rarest peaks of the filler.
    samples = np.concatenate([before, read_wav(take.playback).samples]).clip(
        -to_gain(peak_db), to_gain(peak_db)
    )
    write_wav(folder / "playback.wav", Audio(np.pad(samples, (0, to_samples(CLOSING_S, rate))), rate))
    return Programme(
        folder / "playback.wav", take, len(before) / rate, {"opening": opening} | clips, tones_hz
    )


def _noise(duration_s: float, seed: int) -> NDArray[np.floating]:
    noise = speech_band_noise(duration_s, seed)
    return faded(noise / rms(noise), SAMPLE_RATE, FADE_S)


def _pulsed(duration_s: float, seed: int) -> NDArray[np.floating]:
    """Noise with pauses as long as those between words, which noise suppression therefore lets through."""
    return _in_pulses(_noise(duration_s, seed))


def _vowels(duration_s: float) -> NDArray[np.floating]:
    """A buzz with a voice's pitch and one formant. Some gain controls move only when they hear a voice."""
    seconds = np.arange(to_samples(duration_s, SAMPLE_RATE)) / SAMPLE_RATE
    pitch_hz, harmonics = 140 + 30 * np.sin(4 * seconds), np.arange(1, 21)[:, None]
    phases = harmonics * 2 * np.pi * np.cumsum(pitch_hz) / SAMPLE_RATE + harmonics**2
    buzz = (np.sin(phases) / (1 + ((harmonics * pitch_hz - 550) / 250) ** 2)).sum(axis=0)
    return _in_pulses(buzz / rms(buzz))


def _in_pulses(sound: NDArray[np.floating]) -> NDArray[np.floating]:
    pulse = faded(np.ones(to_samples(PULSE_S, SAMPLE_RATE)), SAMPLE_RATE, FADE_S)
    return sound * np.resize(np.pad(pulse, (0, to_samples(PERIOD_S - PULSE_S, SAMPLE_RATE))), len(sound))


def _wavering(duration_s: float, seed: int) -> NDArray[np.floating]:
    """Noise that never pauses, so that no dropout can hide in it."""
    noise = _noise(duration_s, seed)
    return noise * (0.6 + 0.4 * np.sin(2 * np.pi * np.arange(len(noise)) / SAMPLE_RATE / PERIOD_S))
