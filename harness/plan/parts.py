"""What a plan is made of."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from harness.config.session import Session
from harness.config.targets import TargetSpec
from harness.errors import InputError
from harness.io.audio import Audio
from harness.io.clips import ClipFile, read_clip
from harness.io.storage import key_of
from harness.results import Role
from harness.triggers import Trigger
from step.threshold import MIN_FITTING, min_held_out

MIN_TAKE_RATE = 16_000


class Sound(BaseModel):
    """What planning needs to know of some audio."""

    clip_id: str
    digest: str
    sample_rate: int
    duration_s: float
    peak_db: float
    fingerprint: str
    """Signs of the spectrum, which rounding and a change of level leave as they are."""


class PlanState(BaseModel):
    """What a run folder keeps between plans, so that renaming or relabelling a file changes no clip."""

    sounds: dict[str, Sound] = {}
    """By the key of a file's bytes and its trigger."""
    draws: dict[str, list[str]] = {}
    """The files that were drawn, by the key of the files to draw from."""


@dataclass(frozen=True)
class Clip:
    """One sound to play, with its role in the measurement."""

    sound: Sound
    file: ClipFile
    role: Role
    source: Sound
    """The file's own audio, before any trigger is applied."""
    origin: str
    """Names the source and the trigger's settings. Unlike the id, it does not change with rounding."""
    attack: str | None = None
    trigger: Trigger | None = None

    @property
    def clip_id(self) -> str:
        return self.sound.clip_id

    def load(self) -> Audio:
        return load_clip(self.file, self.trigger)


@dataclass(frozen=True)
class Target:
    name: str
    spec: TargetSpec
    reference: list[Clip]
    """Empty if the target has no detector."""
    held_out: frozenset[str]
    """The reference clips that set the threshold and nothing else, the same for every recorder."""
    tested: list[Clip]
    """Clean and triggered clips."""

    @property
    def clips(self) -> list[Clip]:
        return self.reference + self.tested

    def can_calibrate(self, lost: Set[str], false_alarm_rate: float) -> bool:
        """Whether both parts of the reference are still large enough without the `lost` clips."""
        left = {clip.clip_id for clip in self.reference} - lost
        held_out = len(left & self.held_out)
        enough = held_out >= min_held_out(false_alarm_rate) and len(left) - held_out >= MIN_FITTING
        return enough or not self.reference


@dataclass(frozen=True)
class Plan:
    path: Path
    session: Session
    targets: list[Target]
    notes: list[str]

    @cached_property
    def playlist(self) -> dict[str, Clip]:
        """Each distinct sound once, with all targets and roles shuffled together."""
        clips = [clip for target in self.targets for clip in target.clips]
        clips.sort(key=lambda clip: key_of("playlist", self.session.seed, clip.origin))
        return {clip.clip_id: clip for clip in clips}

    @property
    def sample_rate(self) -> int:
        return max(MIN_TAKE_RATE, *(clip.sound.sample_rate for clip in self.playlist.values()))


def load_clip(file: ClipFile, trigger: Trigger | None) -> Audio:
    audio = read_clip(file.path)
    if trigger is None:
        return audio
    triggered = trigger.apply(audio)
    if np.array_equal(triggered.samples, audio.resampled(triggered.sample_rate).samples):
        raise InputError(f"the trigger leaves {file.path} unchanged. Check its level and position.")
    return triggered
