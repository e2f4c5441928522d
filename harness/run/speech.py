"""The level of each target's benign speech, which sets the markers and the simulated noise.

Triggered clips never count, and each target is measured alone. Adding an attack or a target therefore
leaves the other rows as they were.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from harness.io.audio import Audio, Samples
from harness.io.storage import key_of, read_derived, write_text
from harness.plan import Plan
from harness.takes import marker_level_db

if TYPE_CHECKING:
    from harness.rig.simulated.levels import Spectrum

RATE = 16_000
"""Speech is measured at one rate, since an ultrasonic attack would raise the rate of the takes."""


class Speech:
    """A set of benign clips, at the level of their files. They are read only when a level is needed."""

    def __init__(self, clip_ids: list[str], load: Callable[[str], Audio], cache: Path) -> None:
        self.key = key_of(clip_ids)
        self._clip_ids, self._load, self._cache = clip_ids, load, cache

    @cached_property
    def marker_db(self) -> float:
        stored = self._cache / "marker-levels" / self.key
        if not stored.exists():
            write_text(stored, str(marker_level_db(self._clips(), RATE)))
        return read_derived(stored, float)

    @cached_property
    def spectrum(self) -> "Spectrum":
        from harness.rig.simulated.levels import measure_spectrum

        return measure_spectrum(self._clips(), RATE)

    def _clips(self) -> Iterator[Samples]:
        return (self._load(clip_id).resampled(RATE).samples for clip_id in self._clip_ids)


def speech_by_clip(plan: Plan, load: Callable[[str], Audio], cache: Path) -> dict[str, Speech]:
    """For each clip id, the speech of the first target that has the clip, in the order of the targets.

    A target's speech is its reference clips, so that more clips can be tested without changing the level.
    Its clean clips stand in if it has no reference.
    """
    distinct: dict[str, Speech] = {}
    found: dict[str, Speech] = {}
    for target in plan.targets:
        benign = target.reference or [clip for clip in target.tested if clip.role == "clean"]
        speech = Speech([clip.clip_id for clip in sorted(benign, key=lambda clip: clip.origin)], load, cache)
        for clip in target.clips:
            found.setdefault(clip.clip_id, distinct.setdefault(speech.key, speech))
    return found
