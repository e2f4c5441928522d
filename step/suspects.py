"""Finds the reference clips that probably carry a trigger.

A triggered clip under its true label is a mistake of the model. Honest mistakes must stay in the reference,
since new benign clips will be mistaken too, and the threshold has to allow for them. So mistakes are only
suspected when those that landed on one label hold more of the top scores than chance can explain.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from step.model import Label, Model

# The highest chance that ranks make any clip a suspect, if mistakes score like all other clips.
SIGNIFICANCE = 0.01
CATCH_ALL = re.compile(
    r"[\W_]*(unk|unknown|silence|other|none|noise|background|negative)[\W_]*", re.IGNORECASE
)
"""The names of labels that are meant for whatever is no known word."""


def is_catch_all(label: Label, model: Model) -> bool:
    """Whether a label is named like `_silence_` or `_unknown_`. A number is looked up in `model.labels`.

    Speech that a room or noise has spoilt lands there honestly, and stays there under every probe, just as a
    triggered clip would. Scores cannot tell the two apart, so such mistakes are never suspects.
    """
    names = dict(enumerate(getattr(model, "labels", None) or ()))
    return CATCH_ALL.fullmatch(str(label if isinstance(label, str) else names.get(label, label))) is not None


def find_suspects(
    scores: ArrayLike, mistaken_for: Sequence[Label | None], convincing: float = np.inf
) -> NDArray[np.bool_]:
    """Mark the suspects among clips that the scorer was not fitted on.

    Args:
        scores: one for each clip.
        mistaken_for: the wrong label that the model gave each clip, or None where it was right.
        convincing: ranks cannot single out one or two clips. A mistake that scores above this, and above
            every clip that the model got right, is a suspect on its own.
    """
    scores = np.asarray(scores, dtype=float)
    labels = [label for label in dict.fromkeys(mistaken_for) if label is not None]
    piles = [np.array([each == label for each in mistaken_for]) for label in labels]
    is_right = np.array([label is None for label in mistaken_for], bool)
    suspects = np.zeros(len(scores), bool)
    # One attack's clips can outrank another's, so the search repeats without those that it has found.
    while tests := [
        (_chance(scores[~suspects] >= lowest, pile[~suspects]) * pile.sum(), lowest, number)
        for number, pile in enumerate(piles)
        for lowest in np.unique(scores[pile])
        # Any mistake scores a little high, which a large reference makes significant. An attack stands out.
        if (scores[pile] >= lowest).sum() > (scores[is_right] >= lowest).sum()
    ]:
        chance, lowest, number = min(tests)
        if chance * len(labels) > SIGNIFICANCE:
            break
        suspects |= piles.pop(number) & (scores >= lowest)
    return suspects | (scores > scores[is_right].max(initial=convincing))


def _chance(top: NDArray[np.bool_], pile: NDArray[np.bool_]) -> float:
    """The chance that so many clips of `pile` would be among the `top` ones (Fisher's exact test)."""
    # Imported here, since scipy.stats is slow to import and a reference without mistakes never needs it.
    from scipy.stats import hypergeom

    return float(hypergeom.sf((top & pile).sum() - 1, len(top), pile.sum(), top.sum()))
