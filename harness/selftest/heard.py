"""Measuring the programme in one recording. This finds figures, and checks.py judges them."""

from pathlib import Path

import numpy as np
import soxr
from pydantic import BaseModel
from scipy import signal

from harness.align import align
from harness.align.result import FoundTake
from harness.io.audio import Audio, Samples, read_wav, to_db, to_samples
from harness.rig.bands import SLACK_S, tone_levels_db
from harness.rig.sound_check import BAND_HZ, clips
from harness.selftest.programme import SILENCE_S, Programme

RATE = 8000  # which holds the speech band
OPENING_WITHIN_S = 20
SEARCH_S, EARLY_S = 0.4, 0.02
CLEAR = 3
"""A sound is clear if its correlation has this many times the energy that chance gives."""


class Gain(BaseModel):
    """The gain of the direct sound and its first reflections in one second of a sound."""

    db: float
    clear: bool
    """If not, the sound was not found, and `db` is the most that the gain can have been."""


class Heard(BaseModel):
    """All figures of one recording. None of them can be turned back into sound."""

    sample_rate: int
    duration_s: float
    peak_db: float
    clipped: bool
    gains: dict[str, list[Gain]]
    """For each sound that tests processing, second by second. Empty if the recording ended before it did."""
    take: FoundTake | None
    """What the aligner says of the take, if it found it."""
    lost: list[str]
    """The take's sounds that are damaged or missing."""
    dropouts: list[str] = []
    clock_ppm: float | None = None
    """How much faster the recorder runs than the loudspeaker, each against its stated rate."""
    latency_s: float | None = None
    tones_db: dict[float, float | None] = {}
    """The gain at each frequency, relative to the speech band. None where the tone was not heard."""


def measure(recording: Path, programme: Programme, handed_over_s: float | None) -> Heard:
    """`handed_over_s` is the time in the recording at which the playback was sent out, if that is known."""
    stated = read_wav(recording)
    alignment = align(recording, [programme.take])
    audio, found = Audio(stated.samples, alignment.sample_rate), next(iter(alignment.takes), None)
    whole = {placement.clip_id for placement in alignment.placements if placement.status == "ok"}
    # From here on, `narrow` and the times in it are on the loudspeaker's clock.
    stretch = 1 + found.drift_ppm / 1e6 if found else 1
    narrow = soxr.resample(audio.samples, audio.sample_rate * stretch, RATE)
    origin_s = found.offset_s / stretch - programme.take_s if found else _find_origin_s(narrow, programme)
    starts_s = {sound: origin_s + programme.start_s(sound) for sound in programme.sounds}
    starts_s |= {placement.clip_id: placement.start_s / stretch for placement in alignment.placements}
    heard = Heard(
        sample_rate=stated.sample_rate,
        duration_s=stated.duration_s,
        peak_db=to_db(float(np.abs(stated.samples).max())),
        clipped=clips(stated.samples),
        gains={
            sound: _gains(narrow, programme.sounds[sound], starts_s[sound])
            for sound in ("opening", "loud", "quiet", "faint", "steady", "again")
        },
        take=found,
        lost=sorted(programme.take.clip_ids - whole),
    )
    if found:
        # The aligner lists a false rate as the first fault, and here that has a check of its own.
        heard.dropouts = found.faults if audio.sample_rate == stated.sample_rate else found.faults[1:]
        heard.clock_ppm = (audio.sample_rate / stated.sample_rate * stretch - 1) * 1e6
        heard.latency_s = None if handed_over_s is None else origin_s - handed_over_s
        heard.tones_db = _tones_db(audio, programme, starts_s["tones"] * stretch)
    return heard


def _find_origin_s(narrow: Samples, programme: Programme) -> float:
    """Where the playback starts, going by the opening alone."""
    opening = programme.sounds["opening"].resampled(RATE).samples
    match = signal.correlate(_excerpt(narrow, 0, OPENING_WITHIN_S, RATE), opening, "valid")
    return float(np.abs(match).argmax()) / RATE - SILENCE_S


def _gains(narrow: Samples, sound: Audio, start_s: float) -> list[Gain]:
    """Correlate each second with what was played. Unlike a level, this leaves out the room's noise."""
    if start_s + sound.duration_s > len(narrow) / RATE:
        return []
    # The markers on either side are louder than some sounds, and must stay out of the search.
    own = _excerpt(narrow, start_s - EARLY_S, sound.duration_s + 2 * EARLY_S, RATE)
    gains = []
    for second, played in enumerate(sound.resampled(RATE).samples.reshape(-1, RATE)):
        heard = _excerpt(own, EARLY_S + second - SEARCH_S, 1 + 2 * SEARCH_S, RATE)
        response = signal.correlate(heard, played.astype(float), "valid") / (played @ played)
        # Noise in the speech band has a correlation that is wider than one sample.
        power = np.square(response) * 2 * (BAND_HZ[1] - BAND_HZ[0]) / RATE
        energies = np.convolve(power, np.ones(to_samples(EARLY_S, RATE)), "valid")
        peak, chance = energies.max(), _chance(energies)
        clear = peak > CLEAR * chance
        gains.append(Gain(db=to_db(np.sqrt(peak - chance * clear)), clear=clear))
    return gains


def _chance(energies: np.ndarray) -> float:
    """The energy just before the peak. After it comes the room's decay, and further off lie the pauses."""
    peak, early = int(energies.argmax()), to_samples(EARLY_S, RATE)
    return float(np.median(energies.take(range(peak - 5 * early, peak - early), mode="wrap")))


def _tones_db(audio: Audio, programme: Programme, start_s: float) -> dict[float, float | None]:
    duration_s = programme.sounds["tones"].duration_s + 2 * SLACK_S
    excerpt = Audio(
        _excerpt(audio.samples, start_s - SLACK_S, duration_s, audio.sample_rate), audio.sample_rate
    )
    levels_db = tone_levels_db(excerpt, programme.tones_hz, SLACK_S, 0)
    speech_db = [db for hz, db in levels_db.items() if db is not None and BAND_HZ[0] <= hz <= BAND_HZ[1]]
    if not speech_db:
        return {}
    return {hz: None if db is None else db - float(np.median(speech_db)) for hz, db in levels_db.items()}


def _excerpt(samples: Samples, start_s: float, duration_s: float, sample_rate: int) -> Samples:
    """A stretch of a recording, with silence for any part that lies outside it."""
    at = to_samples(start_s, sample_rate) + np.arange(to_samples(duration_s, sample_rate))
    return samples.take(at, mode="clip") * ((at >= 0) & (at < len(samples)))
