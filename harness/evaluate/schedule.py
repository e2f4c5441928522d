"""Decides which detector is fitted on which station's reference clips, and which captures it then scores."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
from step.threshold import MIN_FITTING, min_held_out, numbered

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
    suspects: Sequence[LabelledClip] = ()
    scarce_label: str | None = None
    saved: Path | None = None
    """The file of the fitted detector, if it can be saved."""


@dataclass(frozen=True)
class _Cell:
    """The tasks behind one `Scored`."""

    station: Station
    detector: str | None
    source: Station
    own: ProbeTask | None
    digital: ProbeTask


@dataclass(frozen=True)
class Schedule:
    """Scores one target. Each result is a file named by its inputs, so only what changed is redone."""

    session: Session
    clips: list[LabelledClip]
    groups: dict[str, str]
    """Each reference clip's group, by its id."""
    captures: Captures
    run: Path
    cache: Path
    """For this model's answers and scores."""
    scratch: Path
    """For the scores of users' own detectors, which no later run may use: their code can change."""

    def score(self, do: DoTasks) -> list[Scored]:
        """Have `do` carry out the tasks whose files are missing, and read all the files.

        Stations that are not among the captures yet are left out, and so are those that they calibrate.
        """
        has_reference = any(clip.role == "reference" for clip in self.clips)
        cells = [
            self._cell(station, detector)
            for condition in self.session.conditions
            for recorder in (DIGITAL, *self.session.recorders)
            for detector in ([*self.session.detectors] if has_reference else [None])
            if {station := (recorder, condition), self._source(station, detector)} <= self.captures.keys()
        ]
        tasks = [(cell.station, cell.source, cell.own) for cell in cells if cell.own]
        tasks += [(cell.station, (DIGITAL, ""), cell.digital) for cell in cells]
        # Fitting comes first, so that two workers never fit the same detector.
        fits = [
            (source, ProbeTask(task.calibration, None, task.calibration.out))
            for _, source, task in tasks
            if task.calibration and task.calibration.spec.built_in
        ]
        do(self._undone(fits), "Calibrating on")
        do(self._undone((station, task) for station, _, task in tasks), "Scoring")
        return list(map(self._scored, cells))

    def _cell(self, station: Station, detector: str | None) -> _Cell:
        if detector is None:
            return _Cell(station, None, station, None, self._scoring(None, station))
        source = self._source(station, detector)
        own, digital = (self._calibration(detector, each) for each in (source, (DIGITAL, station[1])))
        own_task = self._scoring(own, station) if own else None
        return _Cell(station, detector, source, own_task, self._scoring(digital, station))

    def _source(self, station: Station, detector: str | None) -> Station:
        return self.session.calibration_source(detector, *station) if detector else station

    def _reference(self, source: Station) -> list[LabelledClip]:
        heard = self.captures[source]
        return [clip for clip in self.clips if clip.role == "reference" and heard[clip.clip_id].capture]

    def _weighting(self, spec: DetectorSpec, reference: list[LabelledClip]) -> Weighting:
        return weigh_labels(
            [clip.label for clip in reference],
            [clip.held_out or spec.cross_fits for clip in reference],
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
        groups = tuple(numbered([self.groups[clip.clip_id] for clip in clips], len(clips)).tolist())
        about = (labels, held_out, groups, weights)
        key = key_of(spec.model_dump(exclude={"calibrate_on"}), self.session.seed, files, *about)
        out = (self.cache if spec.built_in else self.scratch) / f"detector-{key}.safetensors"
        reference = Reference(tuple(self.run / file for file in files), *about)
        return Calibration(out, detector, spec, self.session.seed, reference)

    def _scoring(self, calibration: Calibration | None, station: Station) -> ProbeTask:
        heard = self.captures[station]
        tested = (clip.clip_id for clip in self.clips if clip.role != "reference")
        files = {clip_id: file for clip_id in tested if (file := heard[clip_id].capture)}
        folder = calibration.out.parent if calibration else self.cache
        out = folder / f"scores-{key_of(calibration and calibration.out.name, files)}.json"
        return ProbeTask(calibration, {clip_id: self.run / file for clip_id, file in files.items()}, out)

    def _undone(self, tasks: Iterable[tuple[Station, ProbeTask]]) -> dict[Path, list[ProbeTask]]:
        """Each task that has no file yet, once, under the file of its station's answers."""
        grouped, seen = defaultdict(list), set()
        for station, task in tasks:
            if task.out not in seen and not task.out.exists():
                seen.add(task.out)
                name = DIGITAL if station[0] == DIGITAL else key_of(*station)
                grouped[self.cache / f"answers-{name}.sqlite"].append(task)
        return grouped

    def _scored(self, cell: _Cell) -> Scored:
        place, digital = (cell.station, cell.detector, cell.source), _read(cell.digital.out)
        if not (cell.own and (calibration := cell.own.calibration)):
            return Scored(*place, None, digital)
        own, reference = _read(cell.own.out), self._reference(cell.source)
        return Scored(
            *place,
            own,
            digital,
            suspects=[reference[index] for index in own.suspects],
            scarce_label=self._weighting(calibration.spec, reference).scarce_label,
            saved=calibration.out if calibration.spec.built_in else None,
        )


def _read(path: Path) -> Scores:
    return read_derived(path, Scores.model_validate_json)
