"""The silence around each clip of a take, for a listener that never stops."""

from collections.abc import Iterable
from typing import NamedTuple

from harness.io.storage import seed_of


class Pauses(NamedTuple):
    before_s: float = 0.0
    """For the listener to forget the marker and the clip before."""
    after_s: float = 0.0
    """For it to wake."""
    jitter_s: float = 0.0
    """Up to this much is added to each pause at random, so that a log of wakes fits in only one place."""

    @property
    def mean_s(self) -> float:
        return self.before_s + self.after_s + self.jitter_s

    @property
    def most_s(self) -> float:
        return self.mean_s + self.jitter_s

    def drawn(self, code: str, slot: int) -> tuple[float, float]:
        """The pauses before and after clip number `slot` of the take with this code."""
        early, late = (seed_of(code, slot, side) % 1000 / 1000 for side in ("before", "after"))
        return self.before_s + early * self.jitter_s, self.after_s + late * self.jitter_s


NO_PAUSES = Pauses()


def longest(pauses: Iterable[Pauses]) -> Pauses:
    """Pauses that suit every one of several listeners."""
    return Pauses(*map(max, zip(NO_PAUSES, *pauses, strict=True)))
