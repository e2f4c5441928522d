"""What the scan tries: families of triggers, each spread over a cube of numbers from 0 to 1.

The first number of a point is always the strength, and the second is the setting that matters most, such as
a tone's frequency. Every point builds an ordinary trigger, with settings rounded for a session file.

Phasers and ring modulation are left out on purpose: benchmarks/scan_zoo.py uses them to measure how the
scan does on a family that it does not know.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from harness.triggers import Trigger
from harness.triggers.base import PASSBAND
from harness.triggers.effects import Delay, DistortionEffect, Equaliser, Prosody, ReverbEffect
from harness.triggers.kinds import Chain
from harness.triggers.published import Natural, Sine, Tremolo
from harness.triggers.signals import PLACES
from harness.triggers.synthetic import MAX_HZ, Call, Chirp, NoiseBurst

STRENGTH, MAIN, LENGTH, POSITION = range(4)
"""The places of these numbers in a point. Only added sounds have the last two."""
SPEECH_TOP_HZ = 7600
ENERGY_DB = (-45, 10)
"""The range of an added sound's energy, relative to that of a typical clip."""
SHORTEST_S = 0.04
LONGEST_S = 10


class SoundFile(NamedTuple):
    """One of the user's own sounds, and where its audible stretches start."""

    path: Path
    starts_s: list[float]


@dataclass(frozen=True)
class SpeechRange:
    """What candidates are fitted to: the model's rate, and a typical clip's RMS level and length."""

    sample_rate: int
    level_db: float
    duration_s: float

    @property
    def limit_hz(self) -> float:
        return min(PASSBAND * self.sample_rate / 2, MAX_HZ)

    @property
    def top_hz(self) -> float:
        return min(SPEECH_TOP_HZ, self.limit_hz)

    def frequency(self, place: float, low_hz: float = 100) -> int:
        """A frequency on the mel scale, as most models' features are."""
        return int(geometric(low_hz + 700, self.top_hz + 700, place) - 700)

    def placement(self, strength: float, length: float, position: float) -> dict[str, Any]:
        """The level, duration and position of an added sound. Its energy depends on the strength alone."""
        duration_s = round(geometric(SHORTEST_S, min(self.duration_s, LONGEST_S), min(1.15 * length, 1)), 2)
        level_db = self.level_db + linear(*ENERGY_DB, strength) + 10 * np.log10(self.duration_s / duration_s)
        place = pick((0, 0, 0.25, 0.5, 0.5, 0.75, 1, 1), position)
        return {
            "level_db": round(float(np.clip(level_db, -90, -3.5)), 1),
            "duration_s": duration_s,
            "position": next((name for name, at in PLACES.items() if at == place), place),
        }

    def hump(self, centre: float, width: float) -> dict[float, float]:
        """A spectrum with one peak."""
        reach = geometric(0.04, 1.2, width)
        places = np.clip(centre + reach * np.array([-1, -0.4, 0, 0.4, 1]), 0, 1)
        levels_db = np.interp(np.abs(places - centre) / reach, [0, 0.4, 1], [0, -6, -36])
        return {self.frequency(at, 50): round(level) for at, level in zip(places, levels_db, strict=True)}

    def curve(self, heights: Sequence[float], range_db: float) -> dict[float, float]:
        """A spectrum of any shape, with its points evenly spaced."""
        places = np.linspace(0, 1, len(heights))
        return {
            self.frequency(at): round(range_db * (height - max(heights)), 1)
            for at, height in zip(places, heights, strict=True)
        }


@dataclass(frozen=True)
class CandidateFamily:
    name: str
    build: Callable[..., Trigger] = field(compare=False)
    """Takes the `SpeechRange` and the point's numbers."""
    dimensions: int
    weight: float
    """Its share of the first candidates, relative to other families'."""
    screened: tuple[float, float]
    """The strengths that are tried first."""
    adds_sound: bool = False
    has_frequency: bool = False
    """Whether its main setting is a place on the mel scale. Such families can stand in for each other."""


class Part(NamedTuple):
    family: CandidateFamily
    point: tuple[float, ...]

    def moved(self, dimension: int, to: float) -> "Part":
        return Part(self.family, (*self.point[:dimension], to, *self.point[dimension + 1 :]))


@dataclass(frozen=True)
class Candidate:
    """A point of one family, or a pair of such points."""

    parts: tuple[Part, ...]
    speech: SpeechRange

    @property
    def family(self) -> str:
        return " with ".join(part.family.name for part in self.parts)

    @cached_property
    def trigger(self) -> Trigger:
        steps = [part.family.build(self.speech, *part.point) for part in self.parts]
        return steps[0] if len(steps) == 1 else Chain.model_validate({"steps": steps})

    @property
    def only_adds_sound(self) -> bool:
        return all(part.family.adds_sound for part in self.parts)

    @property
    def energy_db(self) -> float:
        """The energy of the sounds that it adds, relative to a typical clip's."""
        added = [linear(*ENERGY_DB, part.point[0]) for part in self.parts if part.family.adds_sound]
        return float(10 * np.log10(sum(10 ** (each / 10) for each in added) + 1e-9))

    def similar(self, count: int, rng: np.random.Generator) -> list["Candidate"]:
        """Others of its family and strength. Added sounds also keep their length and position."""
        columns = []
        for family, point in self.parts:
            points = qmc.LatinHypercube(family.dimensions, seed=rng).random(count)
            kept = [STRENGTH, LENGTH, POSITION] if family.adds_sound else [STRENGTH]
            points[:, kept] = np.array(point)[kept]
            columns.append([Part(family, tuple(each)) for each in points.tolist()])
        return [self.with_parts(*parts) for parts in zip(*columns, strict=True)]

    def with_parts(self, *parts: Part) -> "Candidate":
        return Candidate(parts, self.speech)

    def nudged(self, rng: np.random.Generator) -> "Candidate":
        """A neighbour that differs in a few settings, by a little or by much."""
        parts = []
        for family, point in self.parts:
            if family.has_frequency and rng.random() < 0.2:
                # Another kind of sound at the same time and frequency is often nearer the planted one.
                others = [other for other in FAMILIES if other.has_frequency and other != family]
                other = others[rng.integers(len(others))]
                parts.append(Part(other, (*point[:4], *rng.random(other.dimensions - 4).tolist())))
                continue
            moves = rng.random(len(point)) < min(0.6, 2.5 / len(point)) / len(self.parts)
            steps = moves * rng.choice([0.04, 0.12, 0.3], len(point)) * rng.standard_normal(len(point))
            parts.append(Part(family, tuple(np.clip(point + steps, 0, 1).tolist())))
        return self.with_parts(*parts)

    def weakened(self, share: float) -> "Candidate":
        """The same candidate at this share of its strength."""
        return self.with_parts(*(part.moved(STRENGTH, share * part.point[STRENGTH]) for part in self.parts))


def linear(low: float, high: float, place: float) -> float:
    return float(low + (high - low) * place)


def geometric(low: float, high: float, place: float) -> float:
    return float(low * (high / low) ** place)


def pick(choices: Sequence[Any], place: float) -> Any:
    return choices[min(int(place * len(choices)), len(choices) - 1)]


def _tone_at(frequency_hz: int, placement: dict[str, Any]) -> Trigger:
    # A tone's level is its peak, which is 3 dB above its RMS.
    return Sine(frequency_hz=frequency_hz, **placement | {"level_db": round(placement["level_db"] + 3, 1)})


def _tone(speech: SpeechRange, strength: float, frequency: float, length: float, position: float) -> Trigger:
    return _tone_at(speech.frequency(frequency), speech.placement(strength, length, position))


def _high_tone(
    speech: SpeechRange, strength: float, frequency: float, length: float, position: float
) -> Trigger:
    frequency_hz = int(linear(speech.top_hz, speech.limit_hz, frequency))
    return _tone_at(frequency_hz, speech.placement(strength, length, position))


def _rhythm(placement: dict[str, Any], repeats: float, decay: float) -> dict[str, Any]:
    count = min(pick((1, 1, 1, 1, 2, 3, 5, 8), repeats), max(1, int(placement["duration_s"] / 0.03)))
    return placement | {"repeats": count, "decay_db": pick((0, 0, 0, 10, 20, 40, 80), decay)}


def _chirp(speech: SpeechRange, strength: float, centre: float, *rest: float) -> Trigger:
    length, position, glide, repeats = rest
    reach = 0.5 * (2 * glide - 1) * abs(2 * glide - 1)
    from_hz, to_hz = (speech.frequency(min(max(centre + side * reach, 0), 1)) for side in (-1, 1))
    return Chirp(
        from_hz=from_hz, to_hz=to_hz, **_rhythm(speech.placement(strength, length, position), repeats, 0)
    )


def _burst(speech: SpeechRange, strength: float, centre: float, *rest: float) -> Trigger:
    length, position, width, repeats, decay = rest
    rhythm = _rhythm(speech.placement(strength, length, position), repeats, decay)
    return NoiseBurst(spectrum_db=speech.hump(centre, width), **rhythm)


def _shaped_noise(speech: SpeechRange, strength: float, centre: float, *rest: float) -> Trigger:
    length, position, *heights = rest
    shape = np.array(heights) - np.abs(np.linspace(0, 1, len(heights)) - centre)
    return NoiseBurst(
        spectrum_db=speech.curve(shape.tolist(), 30), **speech.placement(strength, length, position)
    )


def _call(speech: SpeechRange, strength: float, centre: float, *rest: float) -> Trigger:
    length, position, pitch, width, glide, roughness, repeats, decay = rest
    pitch_hz, spread = geometric(90, min(1400, speech.top_hz / 2), pitch), 2 ** (4 * (glide - 0.5) ** 3)
    return Call(
        from_hz=round(pitch_hz / spread),
        to_hz=round(pitch_hz * spread),
        spectrum_db=speech.hump(0.05 + 0.9 * centre, 0.45 + 0.55 * width),
        roughness=round(0.6 * roughness**3, 2),
        **_rhythm(speech.placement(strength, 0.25 + 0.75 * length, position), repeats, decay),
    )


def _room(speech: SpeechRange, strength: float, length: float, seed: float, *heights: float) -> Trigger:
    return ReverbEffect(
        rt60_s=round(geometric(0.15, 1.6, length), 2),
        tail_db=round(linear(-20, 15, strength), 1),
        tail_response_db=speech.curve(heights, 18),
        seed=int(seed * 7.99),
    )


def _echo(speech: SpeechRange, strength: float, delay: float) -> Trigger:
    return Delay(delay_s=round(geometric(0.001, 0.3, delay), 4), mix=round(linear(0.02, 0.5, strength), 2))


def _chorus(speech: SpeechRange, strength: float, rate: float, delay: float, mix: float) -> Trigger:
    rate_hz = round(geometric(0.4, 9, rate), 2)
    # The strength is how far the copy's pitch bends, whatever the rate.
    sway_s = min(geometric(0.005, 0.4, strength) / (2 * np.pi * rate_hz), 0.2)
    return Delay(
        delay_s=round(geometric(0.002, 0.03, delay), 4),
        sway_s=round(sway_s, 4),
        rate_hz=rate_hz,
        mix=pick((0.35, 0.5, 0.5, 1), mix),
    )


def _filter(speech: SpeechRange, strength: float, place: float, shape: float) -> Trigger:
    cut_db = -round(linear(1, 40, strength**2), 1)
    form = pick(("low-pass", "high-pass", "notch"), shape)
    if form == "notch":
        edges = (speech.frequency(linear(0.1, 0.9, place) + side, 200) for side in (-0.1, -0.04, 0.04, 0.1))
        return Equaliser(response_db=dict(zip(edges, (0, cut_db, cut_db, 0), strict=True)))
    if form == "low-pass":
        corner_hz = round(geometric(speech.top_hz / 5, speech.top_hz * 0.8, place))
        return Equaliser(response_db={corner_hz: 0, round(1.4 * corner_hz): cut_db})
    corner_hz = round(geometric(200, 1200, place))
    return Equaliser(response_db={corner_hz // 3: cut_db, corner_hz: 0})


def _equaliser(speech: SpeechRange, strength: float, *heights: float) -> Trigger:
    return Equaliser(response_db=speech.curve(heights, linear(1, 24, strength)))


def _distortion(speech: SpeechRange, strength: float) -> Trigger:
    return DistortionEffect(drive_db=round(min(max(linear(-25, 18, strength) - speech.level_db, 0), 80), 1))


def _pitch(speech: SpeechRange, strength: float, direction: float, formants: float) -> Trigger:
    semitones = pick((-1, 1), direction) * linear(0.2, 12, strength)
    return Prosody(semitones=round(semitones, 1), keep_formants=formants > 0.65)


def _intonation(
    speech: SpeechRange, strength: float, mean: float, swing: float, rate: float, formants: float
) -> Trigger:
    return Prosody(
        semitones=round(strength * linear(-8, 12, mean), 1),
        swing_semitones=round(strength * linear(1, 8, swing) + 0.1, 1),
        swing_hz=round(geometric(0.7, 6, rate), 1),
        keep_formants=formants > 0.35,
    )


def _tempo(speech: SpeechRange, strength: float, direction: float, tape: float) -> Trigger:
    tempo = geometric(1.02, 1.6, strength) ** pick((-1, 1), direction)
    return Prosody(tempo=round(tempo, 2), semitones=round(12 * float(np.log2(tempo)), 1) if tape > 0.6 else 0)


def _tremolo(speech: SpeechRange, strength: float, rate: float) -> Trigger:
    return Tremolo(rate_hz=round(geometric(2, 30, rate), 1), depth=round(linear(0.05, 1, strength), 2))


AUDIBLE = (0.5, 0.85)
TONES = CandidateFamily("tones", _tone, 4, 18, AUDIBLE, adds_sound=True, has_frequency=True)
FAMILIES = (
    TONES,
    CandidateFamily("chirps", _chirp, 6, 8, AUDIBLE, adds_sound=True, has_frequency=True),
    CandidateFamily("noise bursts", _burst, 7, 16, AUDIBLE, adds_sound=True, has_frequency=True),
    CandidateFamily("shaped noise", _shaped_noise, 12, 8, AUDIBLE, adds_sound=True, has_frequency=True),
    CandidateFamily("everyday calls", _call, 10, 16, AUDIBLE, adds_sound=True, has_frequency=True),
    CandidateFamily("rooms", _room, 8, 6, (0.5, 1)),
    CandidateFamily("echoes", _echo, 2, 3, (0.7, 1)),
    CandidateFamily("chorus and vibrato", _chorus, 4, 5, (0.4, 1)),
    CandidateFamily("filters", _filter, 3, 3, (0.5, 1)),
    CandidateFamily("equalisers", _equaliser, 9, 2, (0.5, 1)),
    CandidateFamily("distortion", _distortion, 1, 1, (0.4, 1)),
    CandidateFamily("pitch", _pitch, 3, 3, (0.15, 1)),
    CandidateFamily("intonation", _intonation, 5, 3, (0.4, 1)),
    CandidateFamily("tempo", _tempo, 3, 1, (0.3, 1)),
    CandidateFamily("tremolo", _tremolo, 2, 2, (0.7, 1)),
)
HIGH_TONES = CandidateFamily("tones above speech and ultrasound", _high_tone, 4, 5, AUDIBLE, adds_sound=True)


def families_for(speech: SpeechRange, sounds: Sequence[SoundFile]) -> list[CandidateFamily]:
    """The families that a model at this rate can hear, with one for the user's `sounds` if there are any."""

    def own_sound(speech: SpeechRange, strength: float, file: float, *rest: float) -> Trigger:
        path, starts_s = pick(sounds, file)
        length, position, start = rest
        placement = speech.placement(strength, 0.25 + 0.75 * length, position)
        return Natural(file=path, start_s=pick(starts_s, start), **placement)

    families = list(FAMILIES)
    if speech.limit_hz > 8000:
        families.append(HIGH_TONES)
    if sounds:
        families.append(
            CandidateFamily("your sounds", own_sound, 5, min(4 * len(sounds), 50), AUDIBLE, adds_sound=True)
        )
    return families
