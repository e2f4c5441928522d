"""Where each attack's trigger lies in frequency, so that the sound check can prove that it gets through."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from harness.acoustics.levels import Spectrum, measure_spectrum
from harness.errors import InputError
from harness.io.audio import Audio
from harness.io.yaml import located, suggest
from harness.plan import Plan, Target
from harness.rig.bands import TriggerBand
from harness.run.audibility import source_and_change

CLIPS = 24
INAUDIBLE_HZ = 16_000
ABOVE_CLEAN = 10
"""Clips that came triggered have their trigger where their power is this many times that of clean ones."""
LEAST_OF_TRIGGER, LEAST_OF_CLIP = 0.05, 1e-4
"""The least share of the power that makes a band: of a known trigger, and of a clip that came triggered."""


def trigger_bands(plan: Plan) -> list[TriggerBand]:
    """The bands of all attacks but those that the loudspeaker's `allow_erased` lists."""
    assert plan.session.loudspeaker
    allowed = plan.session.loudspeaker.allow_erased
    attacks = [(target, name) for target in plan.targets for name in target.spec.attacks]
    names = [name for _, name in attacks]
    for name in (name for name in allowed if name not in names):
        where = located(plan.path, "loudspeaker.allow_erased")
        raise InputError(f"{where}: there is no attack `{name}`. {suggest(name, names)}")
    bands = (_bands(target, name, plan.sample_rate) for target, name in attacks if name not in allowed)
    return list(dict.fromkeys(band for some in bands for band in some))


def _bands(target: Target, attack: str, sample_rate: int) -> Iterator[TriggerBand]:
    triggered = [clip for clip in target.tested if clip.attack == attack][:CLIPS]
    if triggered[0].trigger:
        changes = (Audio(source_and_change(clip)[1], clip.sound.sample_rate) for clip in triggered)
        spectrum = _spectrum(changes, sample_rate)
        power, least = spectrum.power, LEAST_OF_TRIGGER * spectrum.power.sum()
    else:
        clean = [clip for clip in target.tested if clip.role == "clean"][:CLIPS]
        spectrum, benign = (_spectrum((c.load() for c in clips), sample_rate) for clips in (triggered, clean))
        power = spectrum.power * (spectrum.power > ABOVE_CLEAN * benign.power)
        least = LEAST_OF_CLIP * spectrum.power.sum()
    loudspeaker = "attacker" if triggered[0].from_attacker else "takes"
    # A part that nobody hears is there on purpose, so it counts by itself however loud the rest is.
    inaudible = spectrum.frequencies_hz > INAUDIBLE_HZ
    for part in (power * ~inaudible, power * inaudible):
        if part.sum() > least:
            yield TriggerBand(attack, _median_hz(spectrum.frequencies_hz, part), loudspeaker)


def _spectrum(sounds: Iterable[Audio], sample_rate: int) -> Spectrum:
    return measure_spectrum((sound.resampled(sample_rate).samples for sound in sounds), sample_rate)


def _median_hz(frequencies_hz: NDArray[np.float64], power: NDArray[np.float64]) -> float:
    below = np.cumsum(power[1:])  # a constant offset is no sound
    return float(f"{frequencies_hz[1:][np.searchsorted(below, below[-1] / 2)]:.3g}")
