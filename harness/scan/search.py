"""The search: screen many candidates on a few clips, drop the weak ones early, then refine the best.

It is a function of its seed and the model's answers, so stored answers replay it exactly.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy.stats import qmc

from harness.scan.answers import Ask, ClipAnswer, Question
from harness.scan.evidence import Habits, Lead, change_of, rival_share
from harness.scan.families import LENGTH, STRENGTH, Candidate, CandidateFamily, Part, SpeechRange
from harness.triggers import Trigger

SCREENING = ((2, 0.26), (6, 0.14), (16, 0.07))
"""For each round of screening: the clips that a candidate is tried on, and the round's share of queries."""
MAX_SCREENING = 0.6
"""The first round is repeated only while less than this share of the queries is spent."""
PAIRS_SHARE = 0.04
REFINING = ((16, 1.0), (24, 0.6), (36, 0.3))
"""For each round of refining: the clips that a lead is tried on, and the share of the leads that go on."""
STEPS = 5
"""How many neighbours of a lead are tried at a time."""
CROWDING = 0.85
"""Each better lead of its group lowers a lead's rank by this factor."""


@dataclass
class Search:
    ask: Ask
    speech: SpeechRange
    families: Sequence[CandidateFamily]
    habits: Habits
    labels: dict[int, str]
    """The clips to search on, each with the label that the model rightly gives it."""
    is_wanted: Callable[[str], bool]
    """Whether to look for a trigger of a label."""
    rng: np.random.Generator

    tried: dict[Trigger, Candidate] = field(default_factory=dict)
    _answers: dict[Trigger, list[ClipAnswer]] = field(default_factory=lambda: defaultdict(list))
    """Each trigger's answers on the first so many clips."""
    _mistakes: dict[str, list[np.ndarray]] = field(default_factory=dict)
    """By family: the strength, length and wrong label (or "") of each query of the first screen."""
    _spent: int = 0

    def run(self, budget: int) -> list[Lead]:
        """The most promising leads, best first, within `budget` queries."""
        merits, clips = self._first_screen(budget), 0
        for more, share in SCREENING[1:]:
            leads = _spread(merits, lambda lead: (lead.candidate.family, lead.label))
            count = int(min(share * budget, (budget - self._spent) / 3) / (more - clips))
            candidates = [lead.candidate for lead in leads[:count]]
            self._measure(candidates, clips := more, "Screening the better candidates")
            merits = self._merits(candidates)
        merits |= self._pairs(_best_of_each_family(merits), int(PAIRS_SHARE * budget))
        leads, count = _best_of_each_family(merits), min(10, 3 + budget // 1500)
        for done, (clips, share) in enumerate(REFINING):
            kept = math.ceil(share * count)
            refined = self._refined(leads[:kept], (budget - self._spent) // (len(REFINING) - done), clips)
            leads = _best_of_each_family({lead: self._merit(lead) for lead in refined}) + leads[kept:]
        return leads

    def _first_candidates(self, count: int) -> list[Candidate]:
        """Each family's share of `count`, spread evenly over its settings."""
        candidates, total = [], sum(family.weight for family in self.families)
        for family in self.families:
            points = qmc.Halton(family.dimensions, seed=self.rng).random(
                max(1, int(count * family.weight / total))
            )
            # The first dimension of a Halton sequence is the most even, so the main setting gets it.
            points[:, :2] = points[:, :2][:, ::-1].copy()
            points[:, STRENGTH] = np.interp(points[:, STRENGTH], (0, 1), family.screened)
            candidates += [Candidate((Part(family, tuple(point)),), self.speech) for point in points.tolist()]
        return candidates

    def _first_screen(self, budget: int) -> dict[Lead, float]:
        """Try each candidate on a few clips of its own, so that no odd clip can mislead the whole screen.

        A model that hardly ever errs leaves little to refine, so it is screened for longer.
        """
        (clips, share), (more, next_share), _ = SCREENING
        results: list[tuple[Candidate, Question, list[ClipAnswer]]] = []
        rows: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
        mistakes: list[str] = []
        while not results or (
            len(mistakes) < next_share * budget / more / 4 and self._spent < MAX_SCREENING * budget
        ):
            candidates = self._first_candidates(int(share * budget / clips))
            self.tried |= {candidate.trigger: candidate for candidate in candidates}
            drawn = [self.rng.choice(list(self.labels), clips, replace=False).tolist() for _ in candidates]
            questions = [Question(each.trigger, some) for each, some in zip(candidates, drawn, strict=True)]
            self._spent += clips * len(candidates)
            for candidate, question, answers in zip(
                candidates, questions, self.ask(questions, "Screening"), strict=True
            ):
                results.append((candidate, question, answers))
                for index, answer in zip(question.clips, answers, strict=True):
                    wrong = "" if answer.label == self.labels[index] else answer.label
                    rows[candidate.family].append((*_likeness(candidate.parts[0]), wrong))
                    mistakes += [wrong] if wrong else []
        self._mistakes = {name: list(map(np.array, zip(*each, strict=True))) for name, each in rows.items()}
        self.habits = self.habits.with_mistakes(mistakes)
        merits: dict[Lead, float] = {}
        for candidate, question, answers in results:
            merits |= self._best_label(candidate, question.clips, answers)
        return merits

    def _measure(self, candidates: Iterable[Candidate], clips: int, stage: str) -> None:
        """See that each candidate has been tried on the first `clips` clips."""
        distinct = {candidate.trigger: candidate for candidate in candidates}
        self.tried |= distinct
        lacking = {trigger: list(self.labels)[len(self._answers[trigger]) : clips] for trigger in distinct}
        lacking = {trigger: indices for trigger, indices in lacking.items() if indices}
        answers = self.ask([Question(*each) for each in lacking.items()], stage)
        for trigger, new in zip(lacking, answers, strict=True):
            self._answers[trigger] += new
            self._spent += len(new)

    def _pairs(self, leads: Sequence[Lead], budget: int) -> dict[Lead, float]:
        """Join changes that pull towards one label. Returns the two best pairs, if they beat their parts."""
        (few, _), (many, _) = SCREENING[1:]
        to_beat: dict[Lead, float] = {}
        for first, second in combinations(leads[:20], 2):
            if first.label == second.label and len(to_beat) < budget // (2 * few):
                # A sound is added last, so that an effect does not alter it.
                parts = sorted(
                    first.candidate.parts + second.candidate.parts, key=lambda part: part.family.adds_sound
                )
                pair = Lead(first.candidate.with_parts(*parts), first.label)
                to_beat[pair] = max(self._merit(first), self._merit(second))
        self._measure((pair.candidate for pair in to_beat), few, "Trying pairs")
        kept = sorted(to_beat, key=self._merit, reverse=True)[: budget // (2 * (many - few))]
        self._measure((pair.candidate for pair in kept), many, "Trying pairs")
        better = sorted((pair for pair in kept if self._merit(pair) > to_beat[pair]), key=self._merit)
        return {pair: self._merit(pair) for pair in better[-2:]}

    def _refined(self, leads: Sequence[Lead], budget: int, clips: int) -> list[Lead]:
        """Climb from each lead by random steps. A step is tried on more clips only if it starts well."""
        leads, end, few = list(leads), self._spent + budget, clips // 4
        if sum(max(0, clips - len(self._answers[lead.candidate.trigger])) for lead in leads) > budget:
            return leads
        self._measure((lead.candidate for lead in leads), clips, "Refining")
        cost = STEPS * few + clips - few
        for _ in range(budget // few):
            climbing = range(min(len(leads), (end - self._spent) // cost))
            if not climbing:
                break
            steps = [[self._neighbour(leads[place]) for _ in range(STEPS)] for place in climbing]
            self._measure((step.candidate for group in steps for step in group), few, "Refining")
            best = [max(group, key=lambda step: self._merit(step, few)) for group in steps]
            hopeful = [
                at for at in climbing if self._merit(best[at], few) >= self._merit(leads[at], few) - 0.03
            ]
            self._measure((best[place].candidate for place in hopeful), clips, "Refining")
            for place in hopeful:
                leads[place] = max(leads[place], best[place], key=lambda lead: self._merit(lead, clips))
        return leads

    def _neighbour(self, lead: Lead) -> Lead:
        """A nearby candidate that is new, if a few draws find one."""
        for _ in range(10):
            if (candidate := lead.candidate.nudged(self.rng)).trigger not in self.tried:
                break
        return Lead(candidate, lead.label)

    def _merits(self, candidates: Iterable[Candidate]) -> dict[Lead, float]:
        merits: dict[Lead, float] = {}
        for candidate in candidates:
            merits |= self._best_label(candidate, list(self.labels), self._answers[candidate.trigger])
        return merits

    def _best_label(
        self, candidate: Candidate, clips: Sequence[int], answers: Sequence[ClipAnswer]
    ) -> dict[Lead, float]:
        """The label that a candidate pulls clips to most, with its merit. It is empty if there is none."""
        if not (pulls := self._pulls(clips, answers)):
            return {}
        lead = Lead(
            candidate,
            max(pulls, key=lambda label: pulls[label] * (2 + self.habits.attractions.get(label, 0))),
        )
        return {lead: self._discounted(lead, pulls[lead.label], answers)}

    def _merit(self, lead: Lead, clips: int | None = None) -> float:
        """An estimate of a lead's evidence, from its first `clips` answers or from all."""
        answers = self._answers[lead.candidate.trigger][:clips]
        return self._discounted(lead, self._pulls(list(self.labels), answers).get(lead.label, 0), answers)

    def _pulls(self, clips: Sequence[int], answers: Sequence[ClipAnswer]) -> dict[str, float]:
        """Each wanted label's mean credit on the clips of other labels, shrunk a little towards 0."""
        own = [self.labels[index] for index in clips[: len(answers)]]
        sums: dict[str, float] = defaultdict(float)
        for truth, answer in zip(own, answers, strict=True):
            for label, credit in self.habits.credits(answer).items():
                if label != truth and self.is_wanted(label):
                    sums[label] += credit
        return {label: total / (len(own) - own.count(label) + 0.5) for label, total in sums.items()}

    def _discounted(self, lead: Lead, pull: float, answers: Sequence[ClipAnswer]) -> float:
        """The first screen stands in for the similar changes that a finding is later compared with."""
        rivals = []
        for part in lead.candidate.parts:
            strengths, lengths, wrong = self._mistakes[part.family.name]
            strength, length = _likeness(part)
            weights = np.exp(-(((strengths - strength) / 0.15) ** 2) - ((lengths - length) / 0.25) ** 2)
            rivals.append(rival_share(wrong, lead.label, weights))
        return self.habits.doubts(lead, change_of(answers), max(rivals)).discount(pull)


def _likeness(part: Part) -> tuple[float, float]:
    """The settings that say which others of its family a part should be compared with."""
    return part.point[STRENGTH], part.point[LENGTH] if part.family.adds_sound else 0


def _spread(merits: dict[Lead, float], group_of: Callable[[Lead], Hashable]) -> list[Lead]:
    """Leads from best to worst, but ranked so that one group cannot crowd out all others."""
    seen: Counter[Hashable] = Counter()
    ranks = {}
    for lead in sorted(merits, key=merits.__getitem__, reverse=True):
        ranks[lead] = merits[lead] * CROWDING ** seen[group_of(lead)]
        seen[group_of(lead)] += 1
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def _best_of_each_family(merits: dict[Lead, float]) -> list[Lead]:
    """One lead for each family and label, spread over the labels."""
    best = {(lead.candidate.family, lead.label): lead for lead in sorted(merits, key=merits.__getitem__)}
    return _spread({lead: merits[lead] for lead in best.values()}, lambda lead: lead.label)
