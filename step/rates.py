"""How often benign clips keep each label under each probe, and how often other clips are pulled to it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from step.method import Flags, Floats, Responses
from step.model import Label

# A label's statistics start from those of all labels, with the weight of this many clips.
PRIOR_CLIPS = 2


@dataclass(frozen=True, eq=False)
class Rates:
    """Tables [labels + 1, probes], whose last row serves every label that has none of its own."""

    labels: list[Label]
    clips: Floats
    """How many clips have the label, with `PRIOR_CLIPS` added. It has one column."""
    kept: Floats
    """How many of those keep it."""
    pulled: Floats
    """How many clips of other labels are turned into it."""
    pull: Floats
    """The same, as a share of those clips."""
    holds: Floats
    """For each probe, how often any label stays without being pulled."""

    @classmethod
    def of(cls, benign: Responses, right: Flags) -> "Rates":
        """Only the clips that the model labels `right` are counted."""
        labels = _worth_a_row(benign)
        row_of = rows_of(labels, benign.labels)
        clips = np.bincount(row_of[right], minlength=len(labels) + 1)[:, None]
        kept, pulled = np.zeros((2, len(labels) + 1, benign.asked.shape[1]))
        np.add.at(kept, row_of, ~benign.flipped & right[:, None])
        # A flip to the carrier's own label says nothing about which labels the probe attracts.
        flips = np.nonzero(benign.flipped & ~benign.to_carrier & right[:, None])
        np.add.at(pulled, (rows_of(labels, benign.names)[benign.answers[flips]], flips[1]), 1)
        pulled[-1] = 0

        pull = pulled / (right.sum() - clips + 1)
        by_pull = (clips * pull).sum(0)
        holds = ((kept.sum(0) - by_pull + 0.5) / (right.sum() - by_pull + 1)).clip(0.01, 0.99)
        kept += PRIOR_CLIPS * (pull + (1 - pull) * holds)
        return cls(labels, clips.astype(float) + PRIOR_CLIPS, kept, pulled, pull, holds)


def rows_of(known: list[Label], labels: list[Label]) -> NDArray[np.intp]:
    """Each label's row in the tables. One last row serves all that are not `known`."""
    row_of = {label: row for row, label in enumerate(known)}
    return np.array([row_of.get(label, len(known)) for label in labels], dtype=np.intp)


def _worth_a_row(benign: Responses) -> list[Label]:
    """The labels that get a row in the tables. Answers seen only once, like most transcripts, do not."""
    answers = Counter(map(benign.names.__getitem__, benign.answers[benign.flipped].tolist()))
    return sorted({*benign.labels, *(answer for answer, count in answers.items() if count > 1)}, key=repr)
