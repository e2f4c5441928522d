"""Scorers turn clips into scores. `Detector` does the rest in the same way for all of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from step.carriers import Carriers
from step.clips import CheckedClip
from step.method import Flags, Method, Responses
from step.model import Label
from step.prober import Prober
from step.probes import Mix


class ClipScore(NamedTuple):
    """One clip's entry in a `Result`."""

    label: Label
    score: float
    queries: int
    flipped: list[str]


class ClipScorer(Protocol):
    @property
    def reads_scores(self) -> bool: ...

    def score(self, clips: list[CheckedClip]) -> list[ClipScore]:
        """Score clips of one length."""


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
    for clip, value in zip(clips, values, strict=True):
        if not np.isfinite(value):
            raise ValueError(f"score() returned {value} for clip {clip.index}. Return a finite number.")
    return values


@dataclass(frozen=True)
class MethodScorer:
    """Scores clips by putting a `Method`'s probes to the model."""

    method: Method
    prober: Prober
    carriers: Carriers

    @property
    def reads_scores(self) -> bool:
        return self.method.reads_entropy or self.method.reads_margins

    @property
    def mixes(self) -> Flags:
        """Which probes show whether a clip's label survives under other speech."""
        is_mix = np.array([isinstance(probe, Mix) for probe in self.method.probes])
        return is_mix & (not self.method.reads_entropy)

    def fit(
        self, clips: Iterable[CheckedClip], predicted: dict[int, Label], right: list[int]
    ) -> dict[int, float]:
        """Ask every probe of the fitting clips. `right` lists those that the model labels correctly.

        If the method cross-fits, this returns each clip's score by its index.
        """
        if type(self.method).fit is Method.fit:
            return {}
        parts, order = [], []
        for group in self.prober.groups(clips):
            labels = [predicted[clip.index] for clip in group]
            parts.append(self.prober.respond(group, self.method, self.carriers, lambda r: ~r.asked, labels))
            order += [clip.index for clip in group]
        scores = self.method.fit(Responses.joined(parts), np.isin(order, right))
        return {} if scores is None else dict(zip(order, scores.tolist(), strict=True))

    def score(self, clips: list[CheckedClip]) -> list[ClipScore]:
        return self.scores_of(
            clips, self.prober.respond(clips, self.method, self.carriers, self.method.wanted)
        )

    def scores_of(self, clips: list[CheckedClip], responses: Responses) -> list[ClipScore]:
        scores = checked_scores(self.method.score(responses), clips)
        names = np.array([probe.name for probe in self.method.probes], dtype=object)
        rows = zip(responses.labels, scores, responses.asked, responses.flipped, strict=True)
        return [
            ClipScore(label, score, 1 + asked.sum(), names[flipped].tolist())
            for label, score, asked, flipped in rows
        ]
