"""The level of benign speech, which sets the level of the markers and of the simulated noise."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from harness.acoustics.levels import Spectrum, measure_spectrum
from harness.io.audio import Audio, Samples
from harness.io.storage import key_of, read_derived, write_text
from harness.takes.markers import marker_level_db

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
    def spectrum(self) -> Spectrum:
        return measure_spectrum(self._clips(), RATE)

    def _clips(self) -> Iterator[Samples]:
        return (self._load(clip_id).resampled(RATE).samples for clip_id in self._clip_ids)
