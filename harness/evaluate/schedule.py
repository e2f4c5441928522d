"""Decides which detector is fitted on which station's reference clips, and which captures it then scores."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.config.detectors import DetectorSpec
from harness.config.session import Session
from harness.evaluate.captures import Captures, LabelledClip, Station
from harness.evaluate.detectors import Reference
from harness.evaluate.jobs import Calibration, ProbeTask, Scores
from harness.evaluate.mix import Weighting, weigh_labels
from harness.io.storage import key_of, read_derived
from harness.rig.kinds import DIGITAL
from step.threshold import MIN_FITTING, min_held_out

DoTasks = Callable[[dict[Path, list[ProbeTask]], str], None]
"""Does tasks, which come grouped by their file of answers, under a description."""


@dataclass(frozen=True)
class Scored:
    """One station under one detector, or under none."""

    station: Station
    detector: str | None
    source: Station
    """Whose reference clips calibrate it."""
    own: Scores | None
    """None if there is no detector, or if the source lost too many reference clips."""
    digital: Scores
    """The same captures under digital calibration."""
    suspects: list[LabelledClip]
    scarce_label: str | None


@dataclass(frozen=True)
class Schedule:
    """Scores one target. Each result is a file named by its inputs, so only what changed is redone."""

    session: Session
    clips: list[LabelledClip]
    captures: Captures
    run: Path
    cache: Path
    """For this model's answers and scores."""
    scratch: Path
    """For the scores of users' own detectors, which no later run may use: their code can change."""

    def score(self, do: DoTasks) -> list[Scored]:
        has_reference = any(clip.role == "reference" for clip in self.clips)
        detectors: list[str | None] = [*self.session.detectors] if has_reference else [None]
        stations = [
            (name, condition)
            for condition in self.session.conditions
            for name in (DIGITAL, *self.session.recorders)
        ]
        fits: dict[Path, tuple[Station, ProbeTask]] = {}
        scorings: dict[Path, tuple[Station, ProbeTask]] = {}

        def schedule(detector: str | None, station: Station, source: Station) -> Path | None:
            calibration = self._calibration(detector, source) if detector else None
            if detector and calibration is None:
                return None
            task = self._scoring(calibration, station)
            assert task.out
            if not task.out.exists():
                scorings.setdefault(task.out, (station, task))
                if calibration and calibration.spec.built_in and not calibration.out.exists():
                    fits.setdefault(calibration.out, (source, ProbeTask(calibration)))
            return task.out

        cells = []
        for station in stations:
            for detector in detectors:
                source = self.session.calibration_source(detector, *station) if detector else station
                own = schedule(detector, station, source) if detector else None
                cells.append(
                    (station, detector, source, own, schedule(detector, station, (DIGITAL, station[1])))
                )
        do(self._by_answers(fits.values()), "Calibrating on")
        do(self._by_answers(scorings.values()), "Scoring")
        return [self._scored(*cell) for cell in cells]

    def _reference(self, source: Station) -> list[LabelledClip]:
        heard = self.captures[source]
        return [clip for clip in self.clips if clip.role == "reference" and heard[clip.clip_id].capture]

    def _weighting(self, spec: DetectorSpec, reference: list[LabelledClip]) -> Weighting:
        return weigh_labels(
            [clip.label for clip in reference],
            [clip.held_out for clip in reference],
            [clip.label for clip in self.clips if clip.role == "clean"],
            spec.false_alarm_rate,
        )

    def _calibration(self, detector: str, source: Station) -> Calibration | None:
        """None if the source lost too many reference clips to hold the detector's rate."""
        spec, clips = self.session.detectors[detector], self._reference(source)
        held_out = tuple(clip.held_out for clip in clips)
        if sum(held_out) < min_held_out(spec.false_alarm_rate) or held_out.count(False) < MIN_FITTING:
            return None
        files = [str(self.captures[source][clip.clip_id].capture) for clip in clips]
        labels, weights = tuple(clip.label for clip in clips), self._weighting(spec, clips).weights
        key = key_of(
            spec.model_dump(exclude={"calibrate_on"}), self.session.seed, files, labels, held_out, weights
        )
        out = (self.cache if spec.built_in else self.scratch) / f"detector-{key}.safetensors"
        reference = Reference(tuple(self.run / file for file in files), labels, held_out, weights)
        return Calibration(out, detector, spec, self.session.seed, reference)

    def _scoring(self, calibration: Calibration | None, station: Station) -> ProbeTask:
        heard = self.captures[station]
        tested = (clip.clip_id for clip in self.clips if clip.role != "reference")
        files = {clip_id: file for clip_id in tested if (file := heard[clip_id].capture)}
        folder = calibration.out.parent if calibration else self.cache
        out = folder / f"scores-{key_of(calibration and calibration.out.name, files)}.json"
        return ProbeTask(calibration, {clip_id: self.run / file for clip_id, file in files.items()}, out)

    def _by_answers(self, tasks: Iterable[tuple[Station, ProbeTask]]) -> dict[Path, list[ProbeTask]]:
        grouped = defaultdict(list)
        for station, task in tasks:
            name = DIGITAL if station[0] == DIGITAL else key_of(*station)
            grouped[self.cache / f"answers-{name}.sqlite"].append(task)
        return grouped

    def _scored(
        self, station: Station, detector: str | None, source: Station, own: Path | None, digital: Path | None
    ) -> Scored:
        assert digital, "the digital recorder loses no clip"
        if not (own and detector):
            return Scored(station, detector, source, None, _read(digital), [], None)
        scores, reference = _read(own), self._reference(source)
        suspects = [reference[index] for index in scores.suspects]
        scarce_label = self._weighting(self.session.detectors[detector], reference).scarce_label
        return Scored(station, detector, source, scores, _read(digital), suspects, scarce_label)


def _read(path: Path) -> Scores:
    return read_derived(path, Scores.model_validate_json)
