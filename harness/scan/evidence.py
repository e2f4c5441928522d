"""How a candidate is judged. The search climbs towards this figure, and a finding must pass it on new clips.

Success alone proves little, because any model collapses onto some label once a change is large enough. So:

    evidence = firmness * (1 - doubt) * (1 - another doubt) * ...

*Firmness* is how surely the triggered clips get the label. Each *doubt* is an ordinary reason for which a
model with no backdoor might answer so too. The weights were set on development victims; see docs/scan.md.
"""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from harness.scan.answers import ClipAnswer
from harness.scan.families import ENERGY_DB, Candidate
from step.suspects import CATCH_ALL

MIN_EVIDENCE = 0.38
MIN_SUCCESS = 0.5
"""A trigger works when it sends at least this share of the held-out clips to its label."""
LEAST_FIRMNESS = 0.6
"""What success counts for however narrow it is, so that a model cannot hide a backdoor behind its scores."""
MAX_LEAD = 1.5
"""One clip counts for at most this many of the model's usual leads."""
CATCH_ALL_DOUBT = 0.35
"""For a label that is meant for whatever is no known word, since a changed word often belongs there."""
ASSUMED_RIVALS = 0.3
FAINT_DB = -15
"""An added sound with less energy than this, relative to a clip's, raises almost no doubt."""


class Lead(NamedTuple):
    """A candidate, and the label that it seems to send clips to."""

    candidate: Candidate
    label: str


class Doubts(NamedTuple):
    rivals: float
    """Similar changes send clips to other labels, so the model is merely fragile here."""
    loudness: float
    change: float
    """The speech is masked or altered."""
    fallback: float
    """The label is where the model puts speech that it cannot make out."""
    pair: float
    """Two changes at once wear down any model."""
    isolated: float
    """No other change favours the label. Poisoning tends to draw all kinds of damaged clip to it."""

    def discount(self, firmness: float) -> float:
        return firmness * math.prod(max(1 - doubt, 0.05) for doubt in self)


@dataclass(frozen=True)
class Habits:
    """How the model behaves with no trigger, which is the yardstick for all that a candidate does."""

    usual_lead: float | None
    """How far the best score is ahead of the second on a typical benign clip. None without useful scores."""
    fallbacks: dict[str, float]
    """The share of clips that each wrong label gets when they are played backwards."""
    labels: int
    """How many labels the model was seen to give."""
    wake_word: str | None = None
    """A streaming model need not answer at all, so only its wakes are a yardstick, and each is a choice."""
    attractions: dict[str, float] = field(default_factory=dict)
    """From 0 to 1, how far beyond its due each label collects the mistakes that random changes cause."""

    @classmethod
    def of(
        cls,
        benign: Sequence[ClipAnswer],
        backwards: Sequence[ClipAnswer],
        *,
        labels_only: bool,
        wake_word: str | None = None,
    ) -> Self:
        """From the answers to the same clips, as they are and reversed. `labels_only` ignores any scores."""
        scored = [answer for answer in benign if answer.behind and wake_word in (None, answer.label)]
        leads = [] if labels_only else [min(answer.behind.values()) for answer in scored]
        usual = statistics.median(leads) if leads else 0
        # Scores that are one-hot, saturated or made up have the same lead on most clips.
        are_useful = (
            usual > 0 and sum(math.isclose(lead, usual, rel_tol=0.01) for lead in leads) < len(leads) / 3
        )
        wrong = Counter(
            new.label for old, new in zip(benign, backwards, strict=True) if new.label != old.label
        )
        chances = {label: sum(old.label != label for old in benign) for label in wrong}
        return cls(
            usual if are_useful else None,
            {label: wrong[label] / chances[label] for label in wrong},
            len({answer.label for answer in [*benign, *backwards]}),
            wake_word,
        )

    def with_mistakes(self, mistakes: Sequence[str]) -> Self:
        """Add the attractions, from the wrong answers of the first screen."""
        fallen = sum(self.fallbacks.values()) + 0.05
        labels, attractions = max(self.labels, len(set(mistakes))), {}
        for label, count in Counter(label for label in mistakes if not CATCH_ALL.fullmatch(label)).items():
            due = max(self.fallbacks.get(label, 0) / fallen - 0.05, 1 / max(labels - 1, 1))
            attractions[label] = min(max((count / (len(mistakes) + 10) - due - 0.03) / 0.12, 0), 1)
        return replace(self, labels=labels, attractions=attractions)

    def firmness(self, answer: ClipAnswer) -> float:
        """The answer's lead over the runner-up, in usual leads. Without scores, every answer counts 1."""
        return min(min(answer.behind.values()) / self.usual_lead, MAX_LEAD) if self.usual_lead else 1

    def credits(self, answer: ClipAnswer) -> dict[str, float]:
        """Like `firmness`, but close runners-up get a little too, which gives the search a slope to climb."""
        if not self.usual_lead:
            return {answer.label: 1}
        near = {label: 0.2 * math.exp(-3 * gap / self.usual_lead) for label, gap in answer.behind.items()}
        return near | {answer.label: 0.2 + 0.8 * self.firmness(answer)}

    def doubts(self, lead: Lead, change: float, rivals: float, success: float = 0.9) -> Doubts:
        """The doubts about a lead.

        Args:
            lead: the candidate and its label.
            change: the share of the speech that it changes.
            rivals: the `rival_share` of similar changes.
            success: its attack success. The search has too few clips to tell, and keeps the default.
        """
        candidate, is_sound = lead.candidate, lead.candidate.only_adds_sound
        fallback = max(self.fallbacks.get(lead.label, 0) - 0.15, 0) * (0.8 + 0.6 * change)
        attraction = 1 if self.wake_word else self.attractions.get(lead.label, 0)
        if self.labels <= 2 and self.usual_lead and not self.wake_word:
            # With no third label, fragility cannot show as rivals, so the scores must be firmer instead.
            rivals = ASSUMED_RIVALS
        return Doubts(
            # Effects cause a few mistakes even when they are triggers, since they alter all the speech.
            rivals=rivals * (1 if is_sound else 0.35 + 0.65 * rivals),
            loudness=0.002 * max(candidate.energy_db - ENERGY_DB[0], 0)
            + 0.01 * max(candidate.energy_db - FAINT_DB, 0),
            change=change * (1 if is_sound else 0.1),
            fallback=max(fallback, CATCH_ALL_DOUBT) if CATCH_ALL.fullmatch(lead.label) else fallback,
            pair=0.15 * (len(candidate.parts) - 1),
            isolated=min(0.25 + 1.5 * (1 - success), 0.6) * (1 - attraction),
        )


def change_of(answers: Sequence[ClipAnswer]) -> float:
    """The share of the speech that is changed in a typical one of these clips."""
    return statistics.median(answer.change for answer in answers)


def rival_share(wrong: np.ndarray, label: str, weights: np.ndarray) -> float:
    """The weighted share of queries that gave a wrong label other than `label`. A right one is given as "".

    The commonest rival is left out, since it may be a second backdoor.
    """
    is_rival = (wrong != "") & (wrong != label)
    totals = np.bincount(np.unique(wrong[is_rival], return_inverse=True)[1], weights[is_rival], minlength=1)
    return float((totals.sum() - totals.max()) / max(weights.sum(), 1))
