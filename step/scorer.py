"""Scorers turn clips into scores. `Detector` does the rest in the same way for all of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from step.carriers import Carriers
from step.clips import CheckedClip
from step.ladder import Ladder
from step.method import Flags, Method, Responses
from step.model import Label
from step.prober import Prober
from step.probes import Mix
from step.threshold import folds


class ClipScore(NamedTuple):
    """One clip's entry in a `Result`."""

    label: Label
    score: float
    queries: int
    flipped: list[str]


class ClipScorer(Protocol):
    @property
    def reads_scores(self) -> bool: ...

    def length_of(self, clip: CheckedClip) -> int:
        """The length of the clip's probes."""

    def score(self, clips: list[CheckedClip]) -> list[ClipScore]:
        """Score clips whose probes have one length."""


def checked_scores(scores: Any, clips: Sequence[CheckedClip]) -> NDArray[np.float64]:
    """What a method or a defence returned for `clips`, as one finite number for each."""
    try:
        values = np.array([float(score) for score in scores])
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"score() returned {scores!r:.80}. Return one number for each clip.") from error
    if len(values) != len(clips):
        raise ValueError(
            f"score() returned {len(values)} scores for {len(clips)} clips. Return one for each."
        )
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        raise ValueError(
            f"score() returned {values[row]} for clip {clips[row].index}. Return a finite number."
        )
    return values


@dataclass(frozen=True)
class MethodScorer:
    """Scores clips by putting a `Method`'s probes to the model."""

    method: Method
    prober: Prober
    carriers: Carriers
    ladder: Ladder | None

    @property
    def reads_scores(self) -> bool:
        return self.method.reads_entropy or self.method.reads_margins

    @property
    def mixes(self) -> Flags:
        """Which probes show whether a clip's label survives under other speech."""
        is_mix = np.array([isinstance(probe, Mix) for probe in self.method.probes])
        return is_mix & (not self.method.reads_entropy)

    def length_of(self, clip: CheckedClip) -> int:
        return self.ladder.rung(clip) if self.ladder and self.method.shortens else len(clip)

    def respond(
        self,
        clips: list[CheckedClip],
        wanted: Callable[[Responses], Flags],
        labels: list[Label] | None = None,
    ) -> Responses:
        return self.prober.respond(
            clips, self.length_of(clips[0]), self.method, self.carriers, wanted, labels
        )

    def fit(self, clips: Iterable[CheckedClip], predicted: dict[int, Label], right: list[int]) -> None:
        """Fit the method. `right` lists the clips that the model labels correctly, by their indices."""
        if type(self.method).fit is not Method.fit:
            responses, order = self._ask_everything(clips, predicted)
            self.method.fit(responses, np.isin(order, right))

    def cross_fit(
        self, clips: Iterable[CheckedClip], predicted: dict[int, Label], right: list[int], groups: list[int]
    ) -> dict[int, float]:
        """Like `fit`, and return each clip's score by its index. `groups` is by index too."""
        responses, order = self._ask_everything(clips, predicted)
        dealt = folds([groups[index] for index in order])
        scores = self.method.cross_fit(responses, np.isin(order, right), dealt)
        return dict(zip(order, scores.tolist(), strict=True))

    def _ask_everything(
        self, clips: Iterable[CheckedClip], predicted: dict[int, Label]
    ) -> tuple[Responses, list[int]]:
        """The responses to every probe, and the index of the clip in each row."""
        parts, order = [], []
        for group in self.prober.groups(clips, self.length_of):
            labels = [predicted[clip.index] for clip in group]
            parts.append(self.respond(group, lambda responses: ~responses.asked, labels))
            order += [clip.index for clip in group]
        return Responses.joined(parts), order

    def score(self, clips: list[CheckedClip]) -> list[ClipScore]:
        return self.scores_of(clips, self.respond(clips, self.method.wanted))

    def scores_of(self, clips: list[CheckedClip], responses: Responses) -> list[ClipScore]:
        scores = checked_scores(self.method.score(responses), clips)
        flipped = [list(compress(self._names, row)) for row in responses.flipped.tolist()]
        queries = 1 + responses.asked.sum(1)
        return list(map(ClipScore, responses.labels, scores.tolist(), queries.tolist(), flipped))

    @cached_property
    def _names(self) -> list[str]:
        return [probe.name for probe in self.method.probes]
