"""The retake loop: play the clips that the recorders lack, see what arrived, and play the rest again."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

from harness.rig.recorders import Recorder
from harness.run.recordings import RecordingStore
from harness.run.selection import select
from harness.run.workers import Workers
from harness.takes import Take

Wanted = dict[str, set[str]]
"""The clips to play, by recorder. A recorder that needs none is left out."""


class Needs(ABC):
    """Tells which clips some of a session's recorders still need, in a room or in the simulator."""

    def __init__(self, store: RecordingStore, workers: Workers, recorders: list[Recorder]) -> None:
        self.store, self.takes, self.session = store, store.takes, store.session
        self.workers, self.recorders = workers, recorders

    def due(self, conditions: Iterable[str], attempt: int) -> dict[str, Wanted]:
        """By condition, the clips that are lost and that have not used up their retakes."""
        due: dict[str, Wanted] = {}
        for condition in conditions:
            for recorder in self.recorders:
                clips = select(self.store, recorder.name, condition).lost
                if clips and not self.insists(recorder, condition, attempt):
                    played = self.played(recorder, condition)
                    plays = Counter(clip_id for take in played for clip_id in take.clip_ids)
                    retakes = 0 if recorder.by_hand else self.session.playback.max_retakes
                    clips = {clip_id for clip_id in clips if plays[clip_id] <= retakes}
                if clips:
                    due.setdefault(condition, {})[recorder.name] = clips
        return due

    def insists(self, recorder: Recorder, condition: str, attempt: int) -> bool:
        """Whether to play a recorder's lost clips however often they have been played before."""
        return False

    @abstractmethod
    def played(self, recorder: Recorder, condition: str) -> Iterable[Take]:
        """The takes that have been played to a recorder, once for each time."""


class Player(Needs):
    """Plays by itself, as the one loudspeaker of a room must."""

    def play_until_captured(self, conditions: Collection[str]) -> None:
        retake({self: conditions}, lambda due, attempt: self.play(due[self], attempt))

    @abstractmethod
    def play(self, due: dict[str, Wanted], attempt: int) -> None:
        """Play the clips that are due, and align the new recordings."""


N = TypeVar("N", bound=Needs)


def retake(
    conditions: Mapping[N, Collection[str]], play: Callable[[dict[N, dict[str, Wanted]], int], None]
) -> None:
    """Have `play` record and align what is due in each one's conditions, until no retake is left."""
    for attempt in range(1 + max((needs.session.playback.max_retakes for needs in conditions), default=0)):
        due = {needs: lacking for needs, own in conditions.items() if (lacking := needs.due(own, attempt))}
        if not due:
            return
        play(due, attempt)
