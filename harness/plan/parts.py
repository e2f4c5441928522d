"""What a plan is made of."""

from collections.abc import Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from harness.acoustics.background import BackgroundFile
from harness.config.session import Session
from harness.config.targets import TargetSpec
from harness.errors import InputError
from harness.io.audio import Audio
from harness.io.clips import ClipFile
from harness.io.storage import key_of
from harness.plan.held import HeldAudio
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
    classes: dict[str, list[str] | None] = {}
    """The labels of the models that a data set needed them of, by each model's key."""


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
    from_attacker: bool = False
    """Whether the attacker's loudspeaker plays the trigger. The talker's plays everything else."""
    with_speech: bool = True

    @property
    def clip_id(self) -> str:
        return self.sound.clip_id

    def place(self, seed: int) -> str:
        """Its place in the playing order, as text to sort by."""
        return key_of("playlist", seed, self.origin)

    def load(self) -> Audio:
        """All that is played, as it would sound with no air."""
        if self.trigger is None:
            return self.file.read()
        return (with_trigger if self.with_speech else trigger_alone)(
            self.file, self.file.read(), self.trigger
        )

    def load_trigger(self) -> Audio:
        """The sound that the trigger adds, alone."""
        assert self.trigger
        return trigger_alone(self.file, self.file.read(), self.trigger)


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
    background: list[BackgroundFile] = field(default_factory=list)
    pieces: list[Clip] = field(default_factory=list)
    """The background, as it is played to recorders."""

    @property
    def clips(self) -> list[Clip]:
        return self.reference + self.tested

    @property
    def played(self) -> list[Clip]:
        return self.clips + self.pieces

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
    repeats: list["Plan"] = field(default_factory=list)
    """A plan for each of the grid's seeds. `targets` are those of the first."""
    held: HeldAudio = field(default_factory=HeldAudio, compare=False, repr=False)

    @property
    def by_seed(self) -> list["Plan"]:
        return self.repeats or [self]

    @cached_property
    def playlist(self) -> dict[str, Clip]:
        """Each distinct sound once, with all targets and roles shuffled together."""
        clips = [clip for target in self.targets for clip in target.played]
        clips.sort(key=lambda clip: clip.place(self.session.seed))
        return {clip.clip_id: clip for clip in clips}

    @property
    def sample_rate(self) -> int:
        return max(MIN_TAKE_RATE, *(clip.sound.sample_rate for clip in self.playlist.values()))


def with_trigger(file: ClipFile, audio: Audio, trigger: Trigger) -> Audio:
    triggered = trigger.apply(audio)
    if np.array_equal(triggered.samples, audio.resampled(triggered.sample_rate).samples):
        raise _unchanged(file)
    return triggered


def trigger_alone(file: ClipFile, audio: Audio, trigger: Trigger) -> Audio:
    sound = trigger.added(audio)
    if not sound.samples.any():
        raise _unchanged(file)
    return sound


def _unchanged(file: ClipFile) -> InputError:
    return InputError(f"the trigger leaves {file.path} unchanged. Check its level, position and onset.")
