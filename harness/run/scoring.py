"""Which detector is fitted on which station's reference clips, and which captures it then scores."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.evaluate.captures import Capture
from harness.io.storage import code_key, key_of, read_derived
from harness.plan import Plan, Target
from harness.rig.kinds import DIGITAL
from harness.run.probing import Detect, Fit, ModelHandle, ProbeJob, Scores, probe
from harness.run.workers import Workers


@dataclass(frozen=True)
class Station:
    recorder: str
    condition: str
    heard: dict[str, Capture]

    @cached_property
    def captures(self) -> dict[str, str]:
        return {clip_id: each.capture for clip_id, each in self.heard.items() if each.capture}


Stations = dict[tuple[str, str], Station]


@dataclass(frozen=True)
class Scored:
    """One station under one detector."""

    station: Station
    detector: str
    source: Station
    """Whose reference clips calibrate it."""
    own: Scores | None
    """None if the source lost too many reference clips."""
    digital: Scores
    """The same captures under digital calibration."""


class Scorer:
    """Scores one target. Every result is a file named by its inputs, so only what changed is redone."""

    def __init__(self, plan: Plan, target: Target, model_key: str, run: Path, cache: Path) -> None:
        self.session, self.target, self.run = plan.session, target, run
        self.folder = cache / key_of(model_key, code_key("step"))
        journal = cache / f"journal-{model_key}.jsonl" if target.spec.model.is_remote else None
        self.model = ModelHandle(key_of(model_key, target.spec.model.local_key()), journal, target.spec.model)

    def score(self, stations: Stations, workers: Workers) -> list[Scored]:
        fits: dict[Path, tuple[Station, Fit]] = {}
        detects: dict[Path, tuple[Station, Detect]] = {}

        def schedule(detector: str, station: Station, source: Station) -> Path:
            fit = self._fit(detector, source)
            detect = self._detect(fit, station)
            if not detect.out.exists():
                fits.setdefault(fit.out, (source, fit))
                detects.setdefault(detect.out, (station, detect))
            return detect.out

        cells = []
        for condition in self.session.conditions:
            for recorder in (DIGITAL, *self.session.recorders):
                station = stations[recorder, condition]
                for detector, spec in self.session.detectors.items():
                    source = stations[self.session.calibration_source(detector, recorder, condition)]
                    calibrates = self.target.can_calibrate(
                        source.heard.keys() - source.captures.keys(), spec.false_alarm_rate
                    )
                    own = schedule(detector, station, source) if calibrates else None
                    digital = schedule(detector, station, stations[DIGITAL, condition])
                    cells.append((station, detector, source, own, digital))
        self._do(fits, workers, f"Calibrating on {self.target.name}")
        self._do(detects, workers, f"Scoring {self.target.name}")
        return [
            Scored(station, detector, source, _read(own) if own else None, _read(digital))
            for station, detector, source, own, digital in cells
        ]

    def _fit(self, detector: str, source: Station) -> Fit:
        spec, seed = self.session.detectors[detector], self.session.seed
        clips = [clip for clip in self.target.reference if clip.clip_id in source.captures]
        captures = [source.captures[clip.clip_id] for clip in clips]
        labels = [clip.file.label for clip in clips]
        held_out = [clip.clip_id in self.target.held_out for clip in clips]
        key = key_of(spec.model_dump(exclude={"calibrate_on"}), seed, captures, labels, held_out)
        return Fit(
            detector, spec, seed, captures, labels, held_out, self.folder / f"detector-{key}.safetensors"
        )

    def _detect(self, fit: Fit, station: Station) -> Detect:
        tested = (clip.clip_id for clip in self.target.tested)
        captures = {clip_id: station.captures[clip_id] for clip_id in tested if clip_id in station.captures}
        return Detect(
            fit.name, fit.out, captures, self.folder / f"scores-{key_of(fit.out.name, captures)}.json"
        )

    def _do(
        self, tasks: Mapping[Path, tuple[Station, Fit | Detect]], workers: Workers, description: str
    ) -> None:
        by_answers: dict[Path, list[Fit | Detect]] = defaultdict(list)
        for station, task in tasks.values():
            if not task.out.exists():
                name = DIGITAL if station.recorder == DIGITAL else key_of(station.recorder, station.condition)
                by_answers[self.folder / f"answers-{name}.sqlite"].append(task)
        jobs = [ProbeJob(self.run, self.model, answers, todo) for answers, todo in by_answers.items()]
        workers.map(probe, jobs, description)


def _read(path: Path) -> Scores:
    return read_derived(path, Scores.model_validate_json)
