"""What every detection method is: a list of probes, a choice of which to ask, and a score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from step.model import Label
from step.probes import Probe

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Responses:
    """A model's label for each clip, and arrays [clips, probes] of what it said of their probes."""

    labels: list[Label]
    asked: Flags
    flipped: Flags
    answers: NDArray[np.object_]

    @classmethod
    def blank(cls, labels: list[Label], probes: int) -> "Responses":
        shape = len(labels), probes
        return cls(labels, np.zeros(shape, bool), np.zeros(shape, bool), np.full(shape, None))

    @classmethod
    def joined(cls, parts: list["Responses"]) -> "Responses":
        arrays = zip(*((part.asked, part.flipped, part.answers) for part in parts), strict=True)
        return cls([label for part in parts for label in part.labels], *map(np.concatenate, arrays))


class Method:
    """A clip's score must follow from its own row of the responses, and higher is more suspicious."""

    probes: tuple[Probe, ...]
    # Whether the answers are entropies of the model's scores, where all other methods see only labels.
    reads_entropy = False
    # Whether carriers must be clips that the model labels rightly.
    drops_mistakes = False

    def __init__(self) -> None:
        # All that `fit` learns, as JSON values, which is what a saved detector stores.
        self.fitted: dict[str, Any] = {}

    def limit(self, max_queries: int) -> None:
        """Spend at most `max_queries` on a clip."""
        if max_queries <= len(self.probes):
            raise ValueError(
                f"This method always takes {len(self.probes) + 1} queries a clip, and max_queries is "
                f"{max_queries}. Raise it, or use the method 'step', which can stop early."
            )

    def fit(self, benign: Responses, right: Flags) -> None:
        """Learn from benign clips, of which every probe was asked. `right` marks those to be trusted."""

    def wanted(self, responses: Responses) -> Flags:
        """The probes to ask next. A clip is done when it wants none."""
        return ~responses.asked

    def score(self, responses: Responses) -> Floats:
        raise NotImplementedError
