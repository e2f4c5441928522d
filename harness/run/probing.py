"""The jobs that query a model: fitting a detector, and scoring captures with it. They run on any worker."""

import functools
import sqlite3
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from harness.config.detectors import DetectorSpec
from harness.errors import Incomplete, InputError
from harness.io.audio import read_wav
from harness.io.storage import replacing, write_text
from harness.io.terminal import track
from harness.models import ModelSpec, open_model
from harness.models.waveforms import Waveforms

if TYPE_CHECKING:
    from harness.models.model import Model


class Score(BaseModel):
    predicted: str
    score: float
    flagged: bool
    queries: int
    flipped: list[str]


class Scores(BaseModel):
    """What one fitted detector made of one station's captures, by clip id."""

    threshold: float
    clips: dict[str, Score]


@dataclass(frozen=True)
class Fit:
    name: str
    spec: DetectorSpec
    seed: int
    captures: list[str]
    labels: list[str]
    held_out: list[bool]
    out: Path

    def do(self, run: Path, model: "Model", answers: "Answers") -> None:
        from step import Detector

        settings = self.spec.model_dump(exclude={"calibrate_on"})
        detector = Detector(
            model, model.sample_rate, seed=self.seed, differs=model.differs, answers=answers, **settings
        )
        labels = [model.answer(label) for label in self.labels]
        detector.fit(_heard(run, self.captures, model), labels=labels, held_out=self.held_out)
        with replacing(self.out) as partial:
            detector.save(partial)


@dataclass(frozen=True)
class Detect:
    name: str
    detector: Path
    captures: dict[str, str]
    out: Path

    def do(self, run: Path, model: "Model", answers: "Answers") -> None:
        from step import Detector

        detector = Detector.load(self.detector, model, differs=model.differs, answers=answers)
        result = detector.detect(track(_heard(run, self.captures.values(), model), "  clips"))
        clips = {
            clip_id: Score(
                predicted=model.name(result.label[index]),
                score=result.score[index],
                flagged=bool(result.flagged[index]),
                queries=int(result.queries[index]),
                flipped=result.flipped[index],
            )
            for index, clip_id in enumerate(self.captures)
        }
        write_text(self.out, Scores(threshold=detector.threshold, clips=clips).model_dump_json())


@dataclass(frozen=True)
class ModelHandle:
    """All that a worker needs to open a model. Equal handles share one load."""

    key: str
    journal: Path | None
    spec: ModelSpec = field(compare=False)


@dataclass(frozen=True)
class ProbeJob:
    """One station's tasks, which have its answers file to themselves."""

    run: Path
    model: ModelHandle
    answers: Path
    tasks: list[Fit | Detect]


@functools.lru_cache(maxsize=1)
def opened(handle: ModelHandle) -> "Model":
    return open_model(handle.spec, handle.journal)


def probe(job: ProbeJob) -> None:
    model = opened(job.model)
    with closing(Answers(job.answers)) as answers:
        for task in job.tasks:
            try:
                task.do(job.run, model, answers)
            except ValueError as error:
                raise InputError(f"detectors.{task.name}: {error}") from error
            except Incomplete as stop:
                raise Incomplete(
                    f"{stop} The answers so far are kept: run the same command to resume."
                ) from None


def _heard(run: Path, captures: Iterable[str], model: "Model") -> Waveforms:
    return Waveforms([run / capture for capture in captures], read_wav, model.sample_rate)


class Answers(MutableMapping[str, str]):
    """The model's answers to probes, on disk: a new threshold, scorer or clip repeats no query."""

    WRITES_PER_COMMIT = 500

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60)
        self._db.execute("CREATE TABLE IF NOT EXISTS answers (probe TEXT PRIMARY KEY, answer TEXT)")

    def __getitem__(self, probe: str) -> str:
        found = self._db.execute("SELECT answer FROM answers WHERE probe = ?", [probe]).fetchone()
        if found is None:
            raise KeyError(probe)
        return found[0]

    def __setitem__(self, probe: str, answer: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", [probe, answer])
        if self._db.total_changes % self.WRITES_PER_COMMIT == 0:
            self._db.commit()

    def __delitem__(self, probe: str) -> None:
        self._db.execute("DELETE FROM answers WHERE probe = ?", [probe])

    def __iter__(self) -> Iterator[str]:
        return (probe for (probe,) in self._db.execute("SELECT probe FROM answers"))

    def __len__(self) -> int:
        return self._db.execute("SELECT count(*) FROM answers").fetchone()[0]

    def close(self) -> None:
        self._db.commit()
        self._db.close()
