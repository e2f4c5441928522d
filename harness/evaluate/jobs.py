"""The jobs that query a model about captures. They can run on any worker, and are safe to repeat."""

from __future__ import annotations

import functools
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

import step
from harness.config.detectors import DetectorSpec
from harness.errors import InputError, ModelChanged
from harness.evaluate.answers import AnswerCache
from harness.evaluate.detectors import Reference, Score, fit_detector, reporting, score_clips
from harness.io.audio import read_wav
from harness.io.storage import write_text
from harness.models import ModelSpec, open_model

if TYPE_CHECKING:
    from harness.models.model import Model


class Scores(BaseModel):
    """What one fitted detector, or the model alone, made of one station's captures."""

    clips: dict[str, Score]
    """By clip id."""
    threshold: float | None = None
    threshold_range: tuple[float, float] | None = None
    reads_scores: bool = False
    suspects: list[int] = []
    """The reference clips that look triggered, by their place in the reference."""
    reference_spoiled: bool = False
    """Whether the threshold had to keep those clips, because too few others were left."""


@dataclass(frozen=True)
class ModelHandle:
    """All that a worker needs to open a model. Equal handles share one load."""

    key: str
    journal: Path | None
    spec: ModelSpec = field(compare=False)
    files_key: str | None = field(default=None, compare=False)
    """What `spec.key()` was when the run began. Answers are stored under it, so it must still hold."""


@dataclass(frozen=True)
class Calibration:
    """A detector and the captures that it is fitted on."""

    out: Path
    """Where the fitted detector is saved, if it can be. The name is a key of all the other fields."""
    name: str = field(compare=False)
    spec: DetectorSpec = field(compare=False)
    seed: int = field(compare=False)
    reference: Reference = field(compare=False)

    def fitted(self, model: Model, answers: AnswerCache) -> step.Detector:
        if self.spec.python:
            return _fitted_in_memory(self, model)
        if not self.out.exists():
            fit_detector(model, self.spec, self.seed, self.reference, read_wav, answers).save(self.out)
        return step.Detector.load(self.out, model, differs=model.differs, answers=answers, verify=False)


@dataclass(frozen=True)
class ProbeTask:
    """Captures to score into the file `out`. A task with no `captures` only fits and saves its detector."""

    calibration: Calibration | None
    captures: dict[str, Path] | None
    out: Path


@dataclass(frozen=True)
class ProbeJob:
    """The tasks of one station, which have its file of answers to themselves."""

    model: ModelHandle
    answers: Path
    tasks: list[ProbeTask]
    witnesses: list[Path]


def probe(job: ProbeJob) -> list[str]:
    """Do a job's tasks. Returns the model's labels for the witnesses, which show whether it has changed."""
    model = opened(job.model)
    with closing(AnswerCache(job.answers)) as answers:
        for task in job.tasks:
            try:
                _do(task, model, answers)
            except InputError as error:
                where = f"detectors.{task.calibration.name}: " if task.calibration else ""
                raise InputError(f"{where}{error}") from error
    return [model.predict(model.as_batch(read_wav(path)))[0] for path in job.witnesses]


@functools.lru_cache(maxsize=1)
def opened(handle: ModelHandle) -> Model:
    """The model, which each process loads once for all its jobs."""
    _fitted_in_memory.cache_clear()
    model = open_model(handle.spec, handle.journal)
    if handle.spec.is_identified and handle.files_key and handle.files_key != handle.spec.key():
        raise ModelChanged(handle.spec.name)
    return model


def close_models() -> None:
    """Free this process's model and detectors."""
    opened.cache_clear()
    _fitted_in_memory.cache_clear()


@functools.lru_cache(maxsize=16)
def _fitted_in_memory(calibration: Calibration, model: Model) -> step.Detector:
    """A user's detector cannot be saved, so each process that needs it fits it."""
    return fit_detector(model, calibration.spec, calibration.seed, calibration.reference, read_wav)


def _do(task: ProbeTask, model: Model, answers: AnswerCache) -> None:
    with reporting(task.calibration.spec if task.calibration else None):
        detector = task.calibration.fitted(model, answers) if task.calibration else None
        if task.captures is None:
            return
        clips = score_clips(model, detector, list(task.captures.values()), read_wav)
    of_detector = {
        name: getattr(detector, name) for name in Scores.model_fields if detector and name != "clips"
    }
    scores = Scores(clips=dict(zip(task.captures, clips, strict=True)), **of_detector)
    write_text(task.out, scores.model_dump_json())
