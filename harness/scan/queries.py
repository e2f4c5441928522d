"""Getting a scan's questions answered: on any workers, within the budget, and never twice."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from harness.evaluate.jobs import ModelHandle, opened
from harness.io.storage import code_key, key_of, write_text
from harness.io.terminal import console, say
from harness.models import ModelSpec
from harness.models.model import Model
from harness.models.text import normalise
from harness.plan import Clip, Target
from harness.run.targets import ModelFacts
from harness.run.workers import Workers
from harness.scan.answers import Asker, ClipAnswer, Question

CHECKS = 120
"""Queries that are set aside for trying the model, and for seeing that a server keeps its model."""
LOG_EVERY = 5000
JOB_QUERIES = 128
"""Jobs have the same size on any number of workers, so that the batches and the answers are the same too."""


@dataclass(frozen=True)
class Subject:
    """A model and its benign clips, which each process loads once for all its jobs."""

    model: ModelHandle
    clips_key: str
    clips: Sequence[Clip] = field(compare=False)


class Queries:
    """An `Ask` that counts its queries, and stores the answers of a model that its files identify.

    A server's answers are kept in its journal. Those of a model that runs code are never kept.

    Args:
        target: the model and its benign clips.
        facts: what trying the model showed.
        budget: the most queries, those that check the model included.
        cache: a folder of this target's own.
        workers: where the model is asked.
    """

    def __init__(self, target: Target, facts: ModelFacts, budget: int, cache: Path, workers: Workers) -> None:
        spec, self.name, self.budget, self.workers, self.spent = (
            target.spec.model,
            target.name,
            budget,
            workers,
            0,
        )
        clips_key = key_of([(clip.sound.digest, clip.file.label) for clip in target.clips])
        journal = cache / f"journal-{facts.key}.jsonl" if spec.is_remote else None
        self.subject = Subject(ModelHandle(facts.load_key, journal, spec, facts.key), clips_key, target.clips)
        code = [code_key(package) for package in ("harness.scan", "harness.triggers", "harness.models")]
        self.store = cache / key_of(facts.key, facts.device, clips_key, code) if spec.is_identified else None
        for outdated in {folder for folder in cache.glob("*") if folder.is_dir()} - {self.store}:
            shutil.rmtree(outdated)

    @property
    def left(self) -> int:
        return self.budget - CHECKS - self.spent

    def is_same_model(self, witnesses: Sequence[Question]) -> bool:
        """Whether a server repeats its stored answers and those to `witnesses`. If not, all are dropped."""
        if not self.subject.model.spec.is_remote:
            return True
        clips = [
            (trigger, self.subject.clips[index].load())
            for trigger, indices, _ in witnesses
            for index in indices
        ]
        return opened(self.subject.model).confirm(
            [each.apply(clip) if each else clip for each, clip in clips]
        )

    def __call__(self, questions: Sequence[Question], stage: str) -> list[list[ClipAnswer]]:
        jobs = [(self.subject, group, self._file(group)) for group in _grouped(questions)]
        answers = [_stored(file) for *_, file in jobs]
        lacking = [place for place, stored in enumerate(answers) if stored is None]
        progress = f"{self.name}: {self.spent:,} of {self.budget:,} queries. {stage}"
        for place, new in zip(
            lacking, self.workers.map(_answer, [jobs[at] for at in lacking], progress), strict=True
        ):
            answers[place] = new
        before, self.spent = self.spent, self.spent + sum(len(question.clips) for question in questions)
        if not console.is_terminal and self.spent // LOG_EVERY > before // LOG_EVERY:
            say(f"{self.name}: {self.spent:,} queries so far.")  # A log gets no progress bar.
        return [each for job in answers for each in job or []]

    def _file(self, questions: Sequence[Question]) -> Path | None:
        if self.store is None:
            return None
        asked = [(trigger and trigger.key(), list(clips), exact) for trigger, clips, exact in questions]
        return self.store / f"{key_of(asked)}.json"


def close_subject() -> None:
    """Free this process's clips."""
    _asker.cache_clear()


def _grouped(questions: Sequence[Question]) -> Iterator[list[Question]]:
    group, size = [], 0
    for question in questions:
        group.append(question)
        size += len(question.clips)
        if size >= JOB_QUERIES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _stored(file: Path | None) -> list[list[ClipAnswer]] | None:
    # A file that a power cut has emptied counts as missing.
    with suppress(FileNotFoundError, ValueError, TypeError):
        if file:
            return [[ClipAnswer(*answer) for answer in each] for each in json.loads(file.read_bytes())]
    return None


@lru_cache(maxsize=1)
def _asker(subject: Subject, model: Model) -> Asker:
    return Asker(model, [clip.load() for clip in subject.clips])


def _answer(job: tuple[Subject, list[Question], Path | None]) -> list[list[ClipAnswer]]:
    subject, questions, file = job
    spec = subject.model.spec
    answers = _asker(subject, opened(subject.model))(questions)
    if spec.transcribe:
        answers = [
            [
                _as_label(spec, answer, subject.clips[index])
                for index, answer in zip(question.clips, each, strict=True)
            ]
            for question, each in zip(questions, answers, strict=True)
        ]
    if file:
        write_text(file, json.dumps(answers))
    return answers


def _as_label(spec: ModelSpec, answer: ClipAnswer, clip: Clip) -> ClipAnswer:
    """A transcript that is near enough to the clip's own counts as that, and any other as its plain words."""
    is_right = spec.label_matches(answer.label, clip.file.label)
    return answer._replace(label=clip.file.label if is_right else normalise(answer.label))
