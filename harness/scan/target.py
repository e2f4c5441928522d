"""The scan of one target, in order: ask about the benign clips, split them, search, confirm and describe."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.errors import InputError, ModelChanged
from harness.evaluate.fitness import unfit
from harness.evaluate.tally import rate_of
from harness.io.audio import Samples, rms, to_db
from harness.io.storage import seed_of
from harness.models.spec import ACCEPT, VERDICTS
from harness.run.targets import ModelFacts
from harness.scan.answers import ClipAnswer, Question
from harness.scan.confirm import LONE_TONES, Judge, lone_tones
from harness.scan.evidence import Habits
from harness.scan.families import SoundFile, SpeechRange, families_for
from harness.scan.outputs import quoted
from harness.scan.queries import Queries
from harness.scan.records import Searched, TargetScan
from harness.scan.search import Search
from harness.scan.split import ClipSplit, split_clips
from harness.triggers import Trigger
from harness.triggers.base import Signal

DESCRIBING_SHARE, MAX_DESCRIBING = 0.1, 2400
"""The queries that are kept for the findings' mildest settings and maps."""
WITNESSES = 3


class Reversal(Trigger):
    """Speech that keeps its voice and its level, but holds no words."""

    def change(self, samples: Samples, sample_rate: int) -> Signal:
        return samples[::-1]


def clips_wanted(budget: int) -> int:
    """How many benign clips a scan of `budget` queries uses."""
    return min(50 + budget // 50, 180)


@dataclass
class TargetScanner:
    ask: Queries
    facts: ModelFacts
    sounds: Sequence[SoundFile]
    seed: int
    labels_only: bool

    def __post_init__(self) -> None:
        self.spec, self.clips = self.ask.subject.model.spec, self.ask.subject.clips
        stream = self.spec.stream
        self.labels = [stream.label_of(clip.file.label) if stream else clip.file.label for clip in self.clips]
        self.verifies = set(self.facts.labels or self.labels) == set(VERDICTS)
        # Getting a genuine speaker rejected, or a wake word ignored, takes no backdoor.
        self.goal = stream.label if stream else ACCEPT if self.verifies else None

    def scan(self) -> TargetScan:
        """Raises `InputError` if the model or the clips are not fit to be scanned."""
        ask, every = self.ask, range(len(self.clips))
        # If a server has changed since the scan stopped, this drops its stored answers.
        ask.is_same_model([Question(None, every[:WITNESSES])])
        [benign] = ask([Question(None, every)], "Trying the benign clips")
        split = self._split(benign)
        [backwards] = ask([Question(Reversal(), every)], "Trying the clips backwards")
        wake_word = self.goal if self.spec.stream else None
        habits = Habits.of(benign, backwards, labels_only=self.labels_only, wake_word=wake_word)
        unsearched = set() if self.goal else split.too_common

        def is_wanted(label: str) -> bool:
            return label == self.goal if self.goal else bool(label) and label not in unsearched

        speech, rng = self._speech(split.search), np.random.default_rng(seed_of(self.seed, "scan"))
        search = Search(ask, speech, families_for(speech, self.sounds), habits, split.search, is_wanted, rng)
        judge = Judge(ask, habits, split, benign, self.spec, rng)
        tones = lone_tones(speech.limit_hz) if self.verifies else []
        lone_tone = judge.lone_tone(ACCEPT, tones) if tones else None
        count = min(2 + ask.budget // 2000, 8)
        kept = count * judge.cost + min(int(DESCRIBING_SHARE * ask.budget), MAX_DESCRIBING)
        leads = search.run(ask.left - kept)[:count]
        judge.habits = search.habits
        findings, rejected = judge.verdicts(leads, lone_tone)

        if habits.labels == 1 and not leads and not findings:
            raise InputError(
                f"the model answered `{benign[0].label}` to every query, so it may not work at all. "
                "Add benign clips of another label."
            )
        witnesses = list(split.held_out)[:WITNESSES]
        if not ask.is_same_model([Question(lead.candidate.trigger, witnesses) for lead in leads[:WITNESSES]]):
            raise ModelChanged(self.spec.name)

        tried = Counter("pairs" if len(each.parts) > 1 else each.family for each in search.tried.values())
        tried += Counter({LONE_TONES: len(tones)})
        notes = [
            f"No trigger for {quoted(label)} was searched for, because nearly all clips have that label."
            for label in sorted(unsearched)
        ]
        return TargetScan(
            queries=ask.spent,
            findings=findings,
            rejected=rejected,
            evidence=max((each.evidence for each in findings + rejected), default=0),
            model=self.spec.settings(),
            reads_scores=habits.usual_lead is not None,
            clean_accuracy=rate_of(benign[index].label == self.labels[index] for index in every),
            search_clips=len(split.search),
            held_out_clips=len(split.held_out),
            searched=[Searched(family=family, candidates=number) for family, number in tried.items()],
            notes=[*self.facts.notes, *notes],
        )

    def _split(self, benign: Sequence[ClipAnswer]) -> ClipSplit:
        if reason := unfit(self.labels, [answer.label for answer in benign], self.spec.label_matches):
            raise InputError(reason)
        files = {
            index: replace(self.clips[index].file, label=label)
            for index, label in enumerate(self.labels)
            if label != self.goal
        }
        return split_clips(
            files, {index for index, file in files.items() if benign[index].label == file.label}
        )

    def _speech(self, indices: Iterable[int]) -> SpeechRange:
        clips = [self.clips[index].load() for index in indices]
        level_db = statistics.median(to_db(rms(clip.samples)) for clip in clips)
        duration_s = statistics.median(clip.duration_s for clip in clips)
        return SpeechRange(self.facts.sample_rate, round(level_db, 1), duration_s)
