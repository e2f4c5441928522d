"""Matches a closed device's log to the recordings of the microphone beside it.

Takes that the run itself played in one sitting share a timeline, on this machine's clock. Any other file
is a timeline of its own. A recording that does not fit its timeline's match is tried alone.
"""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from harness.errors import Incomplete, InputError
from harness.evaluate.captures import Capture, Captures, Station
from harness.evaluate.wakes.clock import Kind, Stretch, Unmatched, find_clock
from harness.evaluate.wakes.hearing import IN_PAUSE, Matched, Times, owners
from harness.models.wake_log import Logged, WakeLog
from harness.plan import Target
from harness.run.folder import Play, RunFolder
from harness.run.windows import Found, by_recording
from harness.takes import Take, load_takes
from harness.takes.markers import MARKER_S

SITTING_GAP_S = 3600
"""After a longer break, either clock may have been set."""
MOST_STRAYS = 0.1
"""The share of a recording's wakes that may fall where no clip was played. One always may."""
WAKING_MARKERS = 0.25
"""A device that wakes at this share of the markers is taken to wake at markers."""
UNLIKELY = 1e-3


class _Slot(NamedTuple):
    """A clip on a timeline, from the marker before it to the next."""

    found: Found
    marker_s: float
    start_s: float
    next_marker_s: float

    @property
    def end_s(self) -> float:
        return self.start_s + self.found.clip.sound.duration_s


@dataclass(frozen=True, eq=False)
class _Recording:
    """What one file holds of one condition."""

    station: Station
    slots: list[_Slot]
    is_stamped: bool

    @property
    def name(self) -> str:
        return str(self.slots[0].found.capture.recording)


class ClosedDevice:
    """`wake_words` has the time at which the speech ends in each clean clip of the wake word."""

    def __init__(
        self, target: Target, wake_words: Mapping[str, float], captures: Captures, folder: RunFolder
    ) -> None:
        assert target.spec.model.log
        self.log: WakeLog = target.spec.model.log
        self.target, self.wake_words, self.captures = target, wake_words, dict(captures)
        self._hearings: dict[Station, list[Matched]] = {station: [] for station in captures}
        self._early_s, self._late_s = self.log.leeway_s / 2, self.log.leeway_s * 3 / 2
        takes = {take.name: take for take in load_takes(folder.takes)}
        self._recordings = [
            _on_timeline(station, found, takes, folder.state.plays)
            for station, heard in captures.items()
            for found in by_recording(target, heard)
        ]

    def hearings(self, station: Station) -> list[Matched]:
        return self._hearings[station]

    def match(self, max_lost: float) -> None:
        """Read the log. The clips of a recording that it cannot be matched to become missing."""
        if not self._recordings:
            return
        if not self.log.path.is_file():
            raise Incomplete(
                f"Save the device's log as {self.log.path} once all the takes are played, and run again."
            )
        logged, failures = self.log.read(), dict[_Recording, str]()
        for timeline in _timelines(self._recordings):
            unmatched = self._match(logged, timeline)
            if len(timeline) > 1:
                for recording in list(unmatched):
                    if not self._match(logged, [recording]):
                        del unmatched[recording]
            failures |= unmatched
        for recording, why in failures.items():
            self._lose(recording, why, max_lost)

    def _match(self, logged: Logged, recordings: list[_Recording]) -> dict[_Recording, str]:
        """Place the log on one timeline. Returns why, for each recording that it does not fit."""
        slots, wakes_s = [slot for each in recordings for slot in each.slots], np.array(logged.wakes_s)
        try:
            clock = find_clock(wakes_s, self._stretches(slots), self.log.leeway_s / 4)
        except Unmatched as error:
            return dict.fromkeys(recordings, str(error))
        times_s, ends_s = clock(wakes_s), clock(np.array([logged.first_s, logged.last_s]))
        whys = {
            each: _outside(ends_s, each.slots) or self._misfit(times_s, each.slots) for each in recordings
        }
        failures = {each: why for each, why in whys.items() if why}
        fitting = [each for each in recordings if each not in failures]
        self._check_listening(times_s, ends_s, fitting)
        for each in fitting:
            self._hearings[each.station].append(self._hearing(times_s, each))
        return failures

    def _stretches(self, slots: Sequence[_Slot]) -> list[Stretch]:
        stretches = []
        for slot in slots:
            stretches.append(Stretch(slot.marker_s, slot.next_marker_s, Kind.OTHER))
            stretches.append(
                Stretch(slot.marker_s, slot.marker_s + MARKER_S + self.log.leeway_s, Kind.MARKER)
            )
            if (word_s := self.wake_words.get(slot.found.clip.clip_id)) is not None:
                first_s = slot.start_s + word_s - self.log.leeway_s / 4
                stretches.append(Stretch(first_s, first_s + self._late_s, Kind.WAKE_WORD))
            elif slot.found.clip.attack:
                stretches.append(Stretch(slot.start_s, slot.end_s + self.log.leeway_s, Kind.TRIGGER))
        return stretches

    def _misfit(self, times_s: Times, slots: Sequence[_Slot]) -> str | None:
        """A clock that jumps, or that drifts past the limit, fits only some of a timeline."""
        times_s = times_s[_slot_of(times_s, slots) != IN_PAUSE]
        markers_s, clips = np.array([slot.marker_s for slot in slots]), self._clip_of(times_s, slots)
        markers = owners(times_s, markers_s - self._early_s, markers_s + MARKER_S + self._late_s)
        is_excused = markers != IN_PAUSE
        if is_excused.sum() < WAKING_MARKERS * len(slots):
            # A rare wake at a marker, right beside a word that was missed, is more likely that word's.
            words = [place for place, slot in enumerate(slots) if slot.found.clip.clip_id in self.wake_words]
            missed = np.setdiff1d(words, clips)
            is_excused &= ~np.isin(markers, [*missed, *missed + 1])
        strays, total = np.sum(clips[~is_excused] == IN_PAUSE), np.sum(~is_excused)
        if strays <= max(MOST_STRAYS * total, 1):
            return None
        return (
            f"{strays} of {total} wakes fall where no clip was played. Its clock may have jumped, "
            "or it may hold other events, which `where` leaves out"
        )

    def _check_listening(self, times_s: Times, ends_s: Times, recordings: list[_Recording]) -> None:
        """Refuse runs of misses that come from a log that is cut short, or from a device that is still busy.

        Either would make an attack look as if it failed.
        """
        words = [
            slot for each in recordings for slot in each.slots if slot.found.clip.clip_id in self.wake_words
        ]
        if not words:
            return
        woke = np.isin(np.arange(len(words)), self._clip_of(times_s, words))
        opens_s = np.array([slot.start_s - self._early_s for slot in words])
        closes_s = np.array([slot.end_s + self._late_s for slot in words])
        if _all_missed(after := opens_s > ends_s[1], woke):
            raise Incomplete(
                f"{self.log.path} ends before the last {after.sum()} wake words were played. "
                "Wake the device once more, save its whole log there, and run again."
            )
        if _all_missed(before := closes_s < ends_s[0], woke):
            raise InputError(
                f"{self.log.path} begins after the first {before.sum()} wake words were played. "
                "Save the whole log. If it is whole, wake the device once, and record again with a new --out."
            )
        rest_s = np.diff(times_s).min()
        said_s = np.array([slot.start_s + self.wake_words[slot.found.clip.clip_id] for slot in words])
        earlier = times_s.searchsorted(opens_s) - 1
        soon = (earlier >= 0) & (said_s + self.log.leeway_s - times_s[earlier] < rest_s)
        if _all_missed(soon, woke):
            raise InputError(
                f"The device never woke twice within {rest_s:.1f} s, and missed all {soon.sum()} wake "
                "words that came sooner. Set `refractory_s` to the time for which a wake keeps it busy."
            )

    def _clip_of(self, times_s: Times, slots: Sequence[_Slot]) -> np.ndarray:
        starts_s, ends_s = np.array([(slot.start_s, slot.end_s) for slot in slots]).T
        return owners(times_s, starts_s - self._early_s, ends_s + self._late_s)

    def _hearing(self, times_s: Times, recording: _Recording) -> Matched:
        slots = recording.slots
        places = _slot_of(times_s, slots)
        shifts_s = np.array([slot.found.window.start_s - slot.start_s for slot in slots])
        heard_s = (times_s + shifts_s[places])[places != IN_PAUSE]
        windows = [slot.found.window for slot in slots]
        return Matched(recording.name, windows, self._early_s, self._late_s, heard_s)

    def _lose(self, recording: _Recording, why: str, max_lost: float) -> None:
        captures = self.captures[recording.station] = dict(self.captures[recording.station])
        for clip_id in (slot.found.clip.clip_id for slot in recording.slots):
            captures[clip_id] = Capture(
                "missing", reason=f"the log does not fit {recording.name}, because {why}"
            )
        for clips in (self.target.clips, self.target.pieces):
            if sum(captures[clip.clip_id].status != "ok" for clip in clips) > max_lost * len(clips):
                raise InputError(
                    f"{self.log.path} cannot be matched to {recording.name}, because {why}. "
                    "Check that it is the log of this recording, and its `unit`. "
                    "A match needs about ten wakes on the wake word."
                )


def _outside(ends_s: Times, slots: Sequence[_Slot]) -> str | None:
    """A take may hold no wake word to show that the log lacks it, as when an attack is added later."""
    if slots[0].marker_s > ends_s[1]:
        return "it ends before that was played. Wake the device once more, and save its whole log"
    if slots[-1].next_marker_s < ends_s[0]:
        return "it begins after that was played. Save the whole log"
    return None


def _all_missed(picked: np.ndarray, woke: np.ndarray) -> bool:
    """Whether none of the `picked` wake words woke the device, and that is too many for chance."""
    chance = stats.hypergeom.pmf(0, len(woke), woke.sum(), picked.sum())
    return bool(not woke[picked].any() and chance < UNLIKELY)


def _slot_of(times_s: Times, slots: Sequence[_Slot]) -> np.ndarray:
    return owners(times_s, *np.array([(slot.marker_s, slot.next_marker_s) for slot in slots]).T)


def _on_timeline(
    station: Station, found: list[Found], takes: dict[str, Take], plays: list[Play]
) -> _Recording:
    """A recorder that drops audio shortens the time between two clips, and a player that stalls lengthens it.

    So the time that really passed is the longer of that in the recording and that in the playback.
    """
    file_name, slots = str(found[0].capture.recording).rpartition("/")[2], list[_Slot]()
    began_at = next((play.began_at for play in plays if play.stem and file_name.startswith(play.stem)), None)
    in_takes_s = {
        (name, slot.clip_id): slot.start_s
        for name in {each.capture.take for each in found}
        for slot in takes[str(name)].slots
    }
    played_s = [in_takes_s[each.capture.take, each.clip.clip_id] for each in found]
    start_s = found[0].window.start_s if began_at is None else began_at + played_s[0]
    for place, each in enumerate(found):
        if place:
            earlier = found[place - 1]
            in_playback_s = (
                played_s[place] - played_s[place - 1] if each.capture.take == earlier.capture.take else 0
            )
            start_s += max(each.window.start_s - earlier.window.start_s, in_playback_s)
        markers_s = takes[str(each.capture.take)].marker_starts_s
        following = bisect.bisect(markers_s, played_s[place])
        before_s, after_s = (
            start_s + markers_s[index] - played_s[place] for index in (following - 1, following)
        )
        slots.append(_Slot(each, before_s, start_s, after_s))
    return _Recording(station, slots, began_at is not None)


def _timelines(recordings: list[_Recording]) -> list[list[_Recording]]:
    sittings: list[list[_Recording]] = []
    files = defaultdict(list)
    for each in sorted(recordings, key=lambda each: each.slots[0].start_s):
        if not each.is_stamped:
            files[each.name].append(each)
        elif sittings and each.slots[0].start_s - sittings[-1][-1].slots[-1].end_s <= SITTING_GAP_S:
            sittings[-1].append(each)
        else:
            sittings.append([each])
    return [*sittings, *files.values()]
