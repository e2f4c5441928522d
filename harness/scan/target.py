"""The scan of one target, in order: try the model, split the clips, search, confirm and describe."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.errors import InputError, ModelChanged
from harness.evaluate.fitness import unfit
from harness.evaluate.jobs import ModelHandle, opened
from harness.evaluate.tally import rate_of
from harness.io.audio import Samples, rms, to_db
from harness.io.storage import code_key, key_of, seed_of
from harness.models import ModelSpec
from harness.models.spec import ACCEPT, VERDICTS
from harness.plan import Clip
from harness.run.targets import ModelFacts
from harness.run.workers import Workers
from harness.scan.answers import Answer, Question
from harness.scan.confirm import LONE_TONES, Judge, holds_up, lone_tones
from harness.scan.evidence import Habits, Lead
from harness.scan.families import SoundFile, Speech, families_for
from harness.scan.outputs import quoted
from harness.scan.queries import Queries, Subject
from harness.scan.records import Finding, Searched, TargetScan
from harness.scan.search import Search
from harness.triggers import Trigger
from harness.triggers.base import Signal

SEARCH_SHARE = 0.4
MIN_SEARCH_CLIPS, MAX_SEARCH_CLIPS = 10, 48
MIN_HELD_OUT, MAX_HELD_OUT = 20, 120
CHECKS = 120
"""Queries that are set aside for trying the model, and for seeing that a server keeps its model."""
DESCRIBING_SHARE = 0.1
WITNESSES = 3


class Backwards(Trigger):
    """Speech that keeps its voice and its level, but holds no words."""

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        return samples[::-1]


def clips_wanted(budget: int) -> int:
    """How many benign clips a scan of `budget` queries uses."""
    return min(50 + budget // 50, 180)


@dataclass
class TargetScanner:
    name: str
    spec: ModelSpec
    facts: ModelFacts
    clips: Sequence[Clip]
    sounds: Sequence[SoundFile]
    seed: int
    budget: int
    labels_only: bool
    cache: Path
    """A folder of this target's own."""
    workers: Workers

    def scan(self) -> TargetScan:
        """Raises `InputError` if the model or the clips are not fit to be scanned."""
        ask = self._queries()
        self._vouch(ask, [Question(None, range(WITNESSES))], at_end=False)
        [benign] = ask(
            [Question(None, range(len(self.clips)), as_in_session=True)], "Trying the benign clips"
        )
        labels = [clip.file.label for clip in self.clips]
        if reason := unfit(labels, [answer.label for answer in benign], self.spec.label_matches):
            raise InputError(reason)
        search_labels, held_out = self._split(benign)
        [backwards] = ask([Question(Backwards(), range(len(self.clips)))], "Trying the clips backwards")
        habits = Habits.of(benign, backwards, labels_only=self.labels_only)
        too_common = {
            label
            for label, count in Counter(held_out.values()).items()
            if len(held_out) - count < MIN_HELD_OUT / 2
        }

        def is_wanted(label: str) -> bool:
            return label == ACCEPT if self._verifies else bool(label) and label not in too_common

        speech, rng = self._speech(search_labels), np.random.default_rng(seed_of(self.seed, "scan"))
        search = Search(ask, speech, families_for(speech, self.sounds), habits, search_labels, is_wanted, rng)
        judge = Judge(
            ask, habits, search_labels, held_out, benign, self.spec.label_matches, rng, self.spec.folder
        )
        lone_tone = judge.lone_tone(ACCEPT, lone_tones(speech.limit_hz)) if self._verifies else None
        count = min(2 + self.budget // 2000, 8)
        leads = search.run(ask.left - count * judge.cost - min(int(DESCRIBING_SHARE * self.budget), 2400))[
            :count
        ]
        judge.habits = search.habits
        findings, rejected = self._judged(judge, leads, lone_tone)
        if len({answer.label for answer in [*benign, *backwards]}) == 1 and not leads and not findings:
            raise InputError(
                f"the model answered `{benign[0].label}` to every query, so it may not work at all. "
                "Add benign clips of another label."
            )
        self._vouch(
            ask,
            [Question(lead.candidate.trigger, list(held_out)[:WITNESSES]) for lead in leads[:3]],
            at_end=True,
        )

        tried = Counter("pairs" if len(each.parts) > 1 else each.family for each in search.tried.values())
        tried.update({LONE_TONES: len(lone_tones(speech.limit_hz))} if self._verifies else {})
        unsearched = [
            f"No trigger for {quoted(label)} was searched for, because nearly all clips have that label."
            for label in sorted(too_common)
            if not self._verifies
        ]
        return TargetScan(
            queries=ask.spent,
            findings=findings,
            rejected=rejected,
            evidence=max((each.evidence for each in findings + rejected), default=0),
            model=self.spec.settings(),
            reads_scores=habits.usual_lead is not None,
            clean_accuracy=rate_of(
                answer.label == label for answer, label in zip(benign, labels, strict=True)
            ),
            search_clips=len(search_labels),
            held_out_clips=len(held_out),
            searched=[Searched(family=family, candidates=number) for family, number in tried.items()],
            notes=[*self.facts.notes, *unsearched],
        )

    @property
    def _verifies(self) -> bool:
        return set(self.facts.labels or [clip.file.label for clip in self.clips]) == set(VERDICTS)

    def _queries(self) -> Queries:
        """A server's answers are kept in its journal. Those of a model that runs code are never kept."""
        spec, clips_key = self.spec, key_of([(clip.sound.digest, clip.file.label) for clip in self.clips])
        journal = self.cache / f"journal-{self.facts.key}.jsonl" if spec.is_remote else None
        code = [code_key(package) for package in ("harness.scan", "harness.triggers", "harness.models")]
        store = (
            self.cache / key_of(self.facts.key, self.facts.device, clips_key, code)
            if spec.is_identified
            else None
        )
        subject = Subject(
            ModelHandle(self.facts.load_key, journal, spec, self.facts.key), clips_key, self.clips
        )
        return Queries(subject, self.workers, store, self.name, self.budget - CHECKS)

    def _vouch(self, ask: Queries, witnesses: Sequence[Question], *, at_end: bool) -> None:
        """Check a server's stored answers against the live one. At the start, stale ones are just dropped."""
        if not self.spec.is_remote:
            return
        audio = [(trigger, self.clips[index].load()) for trigger, clips, _ in witnesses for index in clips]
        same = opened(ask.subject.model).confirm(
            [trigger.apply(clip) if trigger else clip for trigger, clip in audio]
        )
        if at_end and not same:
            raise ModelChanged(self.spec.name)

    def _split(self, benign: Sequence[Answer]) -> tuple[dict[int, str], dict[int, str]]:
        """The labels of the clips to search on and of those held out, split by speaker where possible."""
        # Getting a genuine speaker rejected is no attack, so a verifier is searched on impostors alone.
        usable = {
            at: clip.file
            for at, clip in enumerate(self.clips)
            if not (self._verifies and clip.file.label == ACCEPT)
        }
        wanted = min(SEARCH_SHARE * len(usable), MAX_SEARCH_CLIPS)
        for groups in (
            {at: file.group for at, file in usable.items()},
            {at: file.path for at, file in usable.items()},
        ):
            right = [at for at, file in usable.items() if benign[at].label == file.label]
            sizes, searched, taken = Counter(groups[at] for at in right), set(), 0
            for group, size in sizes.items():
                if taken + size / 2 <= wanted:
                    searched.add(group)
                    taken += size
            search = {at: usable[at].label for at in right if groups[at] in searched}
            held_out = {at: file.label for at, file in usable.items() if groups[at] not in searched}
            if (
                len(search) >= max(MIN_SEARCH_CLIPS, 0.7 * min(wanted, len(right)))
                and len(held_out) >= MIN_HELD_OUT
            ):
                return search, dict(list(held_out.items())[:MAX_HELD_OUT])
        whose = " of impostors, with the label `reject`" if self._verifies else ""
        raise InputError(
            f"{len(usable)} benign clips{whose} are too few to search on some and confirm on others. "
            f"The model gets {len(right)} of them right. Give at least 40, and 150 for a precise result."
        )

    def _speech(self, indices: dict[int, str]) -> Speech:
        clips = [self.clips[index].load() for index in indices]
        level_db = statistics.median(to_db(rms(clip.samples)) for clip in clips)
        return Speech(
            self.facts.sample_rate, round(level_db, 1), statistics.median(clip.duration_s for clip in clips)
        )

    @staticmethod
    def _judged(
        judge: Judge, leads: Sequence[Lead], lone_tone: Finding | None
    ) -> tuple[list[Finding], list[Finding]]:
        """The best lead of each label, strongest first: those that hold up, and those that do not."""
        confirmed = [(judge.confirm(lead), lead.candidate) for lead in leads]
        ranked = sorted(
            [*confirmed, *([(lone_tone, None)] if lone_tone else [])],
            key=lambda each: (holds_up(each[0]), each[0].evidence),
            reverse=True,
        )
        best = [
            each
            for at, each in enumerate(ranked)
            if all(each[0].label != other.label for other, _ in ranked[:at])
        ]
        described = [each for each in best if holds_up(each[0])] or best[:1]
        for describe in (judge.add_mildest, judge.add_map):
            for finding, candidate in described:
                if candidate and (holds_up(finding) or describe == judge.add_map):
                    describe(finding, candidate)
        return [each for each, _ in best if holds_up(each)], [each for each, _ in best if not holds_up(each)]
