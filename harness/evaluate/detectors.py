"""Fits a detector and scores clips with it. Every command does both here, for every kind of detector."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

import step
from harness.config.detectors import DetectorSpec
from harness.errors import InputError
from harness.io.audio import Audio
from harness.io.code import load_callable, reporting_faults, running_in, short_name
from harness.io.terminal import track
from harness.models.stream import OTHER
from harness.models.waveforms import Waveforms

if TYPE_CHECKING:
    import torch

    from harness.models.model import Model

Reader = Callable[[Path], Audio]

READ_AHEAD_SAMPLES = 2**22


class Score(BaseModel):
    """What the model and a detector made of one clip. With no detector, there is only the label."""

    predicted: str
    score: float | None = None
    flagged: bool | None = None
    queries: int | None = None
    flipped: str | None = None


@dataclass(frozen=True)
class Reference:
    """Benign clips to calibrate on, with one entry for each clip in every field."""

    files: tuple[Path, ...]
    labels: tuple[str, ...] | None
    held_out: tuple[bool, ...]
    groups: tuple[Hashable, ...]
    """Clips of one group, which is usually a speaker, never help to score each other."""
    weights: tuple[float, ...] | None = None


def fit_detector(
    model: Model,
    spec: DetectorSpec,
    seed: int,
    reference: Reference,
    read: Reader,
    answers: MutableMapping[str, str] | None = None,
) -> step.Detector:
    """Calibrate the detector of `spec` on `reference`, whose files are opened by `read`."""
    with reporting(spec):
        detector = step.Detector(
            model,
            model.sample_rate,
            method=_method(spec),
            false_alarm_rate=spec.false_alarm_rate,
            max_queries=spec.max_queries,
            mean_queries=spec.mean_queries,
            labels_only=spec.labels_only,
            idle_label=model.answer(OTHER) if model.spec.stream else None,
            seed=seed,
            differs=model.differs,
            answers=answers,
        )
        return detector.fit(
            Waveforms(reference.files, read, model.sample_rate),
            labels=reference.labels and [model.answer(label) for label in reference.labels],
            speakers=reference.groups,
            held_out=reference.held_out,
            weights=reference.weights,
        )


def score_clips(model: Model, detector: step.Detector | None, files: list[Path], read: Reader) -> list[Score]:
    """The model's label for each file and, if there is a detector, its verdict."""
    clips = track(_read_ahead(Waveforms(files, read, model.sample_rate)), "  clips", len(files))
    if detector is None:
        return [Score(predicted=label) for label in _labels(model, clips)]
    result = detector.detect(clips)
    return [
        Score(
            predicted=model.name(result.label[index]),
            score=result.score[index],
            flagged=bool(result.flagged[index]),
            queries=int(result.queries[index]),
            flipped="; ".join(result.flipped[index]),
        )
        for index in range(len(files))
    ]


@contextlib.contextmanager
def reporting(spec: DetectorSpec | None) -> Iterator[None]:
    """Turn a detector's complaints, and any fault in a user's own detector, into `InputError`."""
    if spec and spec.python:
        with reporting_faults(f"The detector {short_name(spec.python)} failed"):
            yield
        return
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def _method(spec: DetectorSpec) -> Any:
    """What `step.Detector` takes as its `method`."""
    if not spec.python:
        return spec.method
    own: Any = load_callable(spec.python, spec.folder)
    if isinstance(own, type) and issubclass(own, step.Method):
        return own(**spec.args)

    def build(model: Callable[..., Any], sample_rate: int) -> Any:
        with running_in(spec.folder):
            return own(model, sample_rate, **spec.args)

    return build


def _read_ahead(waveforms: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Read the next clips in a thread, while the model is busy with the last."""
    remaining = iter(waveforms)

    def read_some() -> list[torch.Tensor]:
        some, samples = [], 0
        while samples < READ_AHEAD_SAMPLES and (clip := next(remaining, None)) is not None:
            some.append(clip)
            samples += len(clip)
        return some

    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read_some)
        while some := coming.result():
            coming = reader.submit(read_some)
            yield from some


def _labels(model: Model, clips: Iterable[torch.Tensor]) -> list[str]:
    from step.clips import check_clip
    from step.prober import Prober

    prober = Prober(model, model.sample_rate, 0, model.device, model.differs, None, labels_only=True)
    labels = prober.labels_of(check_clip(clip, index) for index, clip in enumerate(clips))
    return [model.name(labels[index]) for index in range(len(labels))]
