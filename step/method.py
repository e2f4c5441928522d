"""A method is a list of probes, a rule for which of them to ask, and a score for the model's responses."""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from step.model import Label
from step.probes import Probe

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Responses:
    """What the model said about some clips. Arrays have a row for each clip and a column for each probe."""

    labels: list[Label]
    """The model's label for each clip as it is."""
    asked: Flags
    """Whether the probe has been asked. If not, its flags are False and its other entries mean nothing."""
    flipped: Flags
    """Whether the probe changed the label."""
    to_carrier: Flags
    """Whether the answer is the label of the carrier that the probe mixed in."""
    answers: NDArray[np.intp]
    """The model's label for the probe, as its place in `names`."""
    entropies: Floats
    """The entropy of the model's scores, if the method `reads_entropy`."""
    margins: Floats
    """How far the clip's own label leads the best other one, in logits. It is negative after a flip.

    This array and the next have one more column, which comes first and is for the clip as it is. A margin is
    NaN unless the method `reads_margins` and the model gives finite scores.
    """
    challengers: NDArray[np.intp]
    """That best other label, as its place in `names`."""
    sketches: Floats
    """[clips, features]: an outline of each clip's sound, if the method `reads_sketches`."""
    running: Floats
    """One number for each clip, in which `Method.wanted` may keep its score so far."""
    names: list[Label]
    """The labels that `answers` and `challengers` stand for. Within a row, no label has two places."""

    @classmethod
    def empty(cls, labels: list[Label], probes: int, names: list[Label] | None = None) -> "Responses":
        shape, wider = (len(labels), probes), (len(labels), 1 + probes)
        asked, flipped, to_carrier = np.zeros((3, *shape), bool)
        return cls(
            labels,
            asked,
            flipped,
            to_carrier,
            answers=np.zeros(shape, np.intp),
            entropies=np.full(shape, np.nan),
            margins=np.full(wider, np.nan),
            challengers=np.zeros(wider, np.intp),
            sketches=np.zeros((len(labels), 0)),
            running=np.full(len(labels), np.nan),
            names=labels[:1] if names is None else names,
        )

    @classmethod
    def joined(cls, parts: list["Responses"]) -> "Responses":
        arrays = {name: np.concatenate([vars(part)[name] for part in parts]) for name in parts[0]._arrays}
        starts = np.cumsum([0, *(len(part.names) for part in parts[:-1])])
        for name in ("answers", "challengers"):
            arrays[name] += np.repeat(starts, [len(part.labels) for part in parts])[:, None]
        labels = [label for part in parts for label in part.labels]
        return cls(labels, names=[name for part in parts for name in part.names], **arrays)

    def of(self, clips: Flags) -> "Responses":
        """A copy with only the marked `clips`."""
        arrays = {name: array[clips] for name, array in self._arrays.items()}
        return Responses(list(compress(self.labels, clips.tolist())), names=self.names, **arrays)

    @property
    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


class Method:
    """A detection method. A subclass sets `probes` and defines `score`, and may define `fit` and `wanted`."""

    probes: tuple[Probe, ...]
    reads_entropy = False
    """Whether the responses hold the entropies of the model's scores."""
    reads_margins = False
    """Whether the responses hold margins, where the model gives scores."""
    reads_sketches = False
    """Whether the responses hold a sketch of each clip's sound."""
    shortens = False
    """Whether probes may be a little shorter than their clip, so that more of them share a batch."""
    cross_fits = False
    """Whether it defines `cross_fit` in place of `fit`. It is then given the whole reference."""

    def __init__(self) -> None:
        # A built-in method keeps all that it learns here, as JSON values, for a saved detector to store.
        self.fitted: dict[str, Any] = {}

    def limit(self, max_queries: int) -> None:
        """Spend at most `max_queries` on a clip, or raise ValueError if that is too few."""
        if max_queries <= len(self.probes):
            raise ValueError(
                f"This method always takes {len(self.probes) + 1} queries a clip, and max_queries is "
                f"{max_queries}. Raise it, or use the method 'step', which can ask fewer."
            )

    def fit(self, benign: Responses, right: Flags) -> None:
        """Learn from `benign` clips' responses to every probe. `right` marks those labelled correctly."""

    def cross_fit(self, benign: Responses, right: Flags, folds: NDArray[np.intp]) -> Floats:
        """Like `fit`, and return the score that each clip gets from the clips of the other `folds`."""
        raise NotImplementedError

    def restore(self, fitted: dict[str, Any]) -> None:
        """Take up the `fitted` of a saved detector."""
        self.fitted = fitted

    def wanted(self, responses: Responses) -> Flags:
        """The probes to ask next, as [clips, probes]. A clip is finished when it wants no new one."""
        return ~responses.asked

    def score(self, responses: Responses) -> Floats:
        """One score for each clip, from its own row of `responses` alone. Higher is more suspicious."""
        raise NotImplementedError
