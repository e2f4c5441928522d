"""Refuses triggers that a model never hears. Such an attack cannot work, and so would pass for harmless."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from harness.errors import InputError
from harness.io.audio import Audio, Samples
from harness.plan import Clip

if TYPE_CHECKING:
    from harness.models.model import Model

UNHEARD_SHARE = 0.05
MAX_UNHEARD_S = 0.05
ERASED_SHARE = 0.99
SPEECH_ERASED_SHARE = 0.25
"""Resampling takes less than this share of the energy from ordinary speech, even at 8 kHz."""


def check_in_band(triggered: list[Clip], sample_rate: int) -> None:
    """Refuse an attack if resampling some of its clips to the model's `sample_rate` erases the trigger."""
    shares = []
    for clip in (clip for clip in triggered if clip.sound.sample_rate > sample_rate):
        # Clips that came triggered have no source to subtract, so their speech is measured too.
        sound = Audio(source_and_change(clip)[1], clip.sound.sample_rate) if clip.trigger else clip.load()
        shares.append(1 - _power(sound.resampled(sample_rate).samples) / _power(sound.samples))
    if shares and np.median(shares) > (ERASED_SHARE if triggered[0].trigger else SPEECH_ERASED_SHARE):
        raise InputError(
            f"the model's sample rate of {sample_rate} Hz would erase this trigger, which lies above "
            f"{sample_rate / 2:g} Hz. Lower the trigger's frequency, or use a model with a higher rate."
        )


def check_in_window(triggered: list[Clip], heard_s: float) -> None:
    """Refuse an attack whose trigger lies after the first `heard_s`, which are all that the model hears."""
    for clip in (clip for clip in triggered if clip.sound.duration_s > heard_s):
        limit = f"the model hears only the first {heard_s:.2f} s of {clip.file.path}"
        if clip.trigger is None and clip.sound.duration_s > heard_s + MAX_UNHEARD_S:
            raise InputError(f"{limit}, and the trigger may lie later. Cut the clips to that length.")
        if clip.trigger is not None and _lies_later(clip, heard_s):
            raise InputError(f"{limit}, and the trigger lies later. Move the trigger, or cut the clips.")


def is_cut_off(triggered: list[Clip], model: Model) -> bool:
    """Whether a trigger has no effect at all on the model's scores, though it has one when it is moved.

    This finds a model that hears only the end or the middle of a clip.
    """
    import torch

    def output(samples: Samples, clip: Clip) -> list:
        raw = model.raw(model.as_batch(Audio(samples, clip.sound.sample_rate)))
        return raw.tolist() if isinstance(raw, torch.Tensor) and raw.is_floating_point() else []

    for clip in triggered:
        source, change = source_and_change(clip)
        plain = output(source, clip)
        if not plain or output(source + change, clip) != plain:
            return False
        if all(
            output(source + np.roll(change, len(change) * quarters // 4), clip) == plain
            for quarters in (1, 2, 3)
        ):
            return False
    return bool(triggered)


def _lies_later(clip: Clip, heard_s: float) -> bool:
    """Whether a trigger changes the clip's start far less than the whole, relative to the speech."""
    energies = np.cumsum(np.square(source_and_change(clip), dtype=float), axis=1)
    speech, change = energies[:, : int(heard_s * clip.sound.sample_rate)][:, -1] / energies[:, -1]
    return bool(change <= UNHEARD_SHARE * speech)


def source_and_change(clip: Clip) -> tuple[Samples, Samples]:
    """A triggered clip as the sum of its source and what the trigger did to it, even if it plays alone."""
    audio = replace(clip, with_speech=True).load()
    source = clip.file.read().resampled(audio.sample_rate).samples
    return source, audio.samples - source


def _power(samples: Samples) -> float:
    return float(np.mean(np.square(samples, dtype=float)))
