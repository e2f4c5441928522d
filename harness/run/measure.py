"""The second half of a run: from captures to results.

Stored answers are used again only for a model that its files identify. Code and servers can change without a
trace, so a `python:` model is asked everything again in each run. A URL's answers are kept only to finish an
unfinished run, and are first checked against the server.
"""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness.config.session import Session
from harness.errors import Incomplete, ModelChanged
from harness.evaluate.captures import Captures, LabelledClip
from harness.evaluate.gate import judge, judge_models
from harness.evaluate.jobs import ModelHandle, ProbeJob, ProbeTask, opened, probe
from harness.evaluate.schedule import Schedule, Scored
from harness.evaluate.seeds import over_seeds
from harness.evaluate.tally import by_label, tally
from harness.evaluate.wakes.listening import witnessed
from harness.io.storage import code_key, key_of
from harness.models.wake_log import WakeLog
from harness.plan import Clip, Plan, Target
from harness.results import ClipRow, Results, Row, source_path, wording
from harness.results.wakes import WakeEvent, write_wakes
from harness.rig.kinds import DIGITAL
from harness.run.export import export_detector
from harness.run.folder import RunFolder
from harness.run.provenance import provenance
from harness.run.record import Recorded
from harness.run.streams import Streams
from harness.run.targets import ModelFacts, witnesses
from harness.run.wake_targets import recorder_beside
from harness.run.wakes import Wakes, wake_words
from harness.run.windows import source_name
from harness.run.workers import Workers

_Measured = tuple[list[Row], list[ClipRow], list[WakeEvent]]


class Measuring:
    """Scores a run's captures: some as soon as they are made, and the rest at the end."""

    def __init__(self, plan: Plan, folder: RunFolder, facts: dict[str, ModelFacts], workers: Workers) -> None:
        self.plan, self.folder, self.facts, self.workers = plan, folder, facts, workers
        shutil.rmtree(folder.scratch, ignore_errors=True)
        self._scratch = folder.scratch / uuid.uuid4().hex

    def ahead(self, session: Session, target: Target, captures: Captures) -> None:
        """Score these captures into the files where `finish` looks first. They change no result."""
        spec = target.spec.model
        if not (spec.stream or spec.log or spec.is_remote):
            self._evaluation(session, target, captures).scored()

    def finish(self, recorded: Recorded) -> tuple[Results, list[ClipRow]]:
        """Score every target's captures, and apply the gates."""
        plan, folder, facts = self.plan, self.folder, self.facts
        session, rows, clips, wakes, notes = plan.session, [], [], [], list(plan.notes)
        for number, target in enumerate(plan.targets):
            captures = recorded.by_target[target.name]
            for part in plan.by_seed:
                evaluation = self._evaluation(part.session, part.targets[number], captures)
                target_rows, target_clips, target_wakes = evaluation.measure()
                rows += target_rows
                clips += target_clips
                wakes += target_wakes
            notes += [f"{target.name}: {note}" for note in facts[target.name].notes]
            if session.detectors and not target.reference and not target.spec.model.log:
                notes.append(f"{target.name}: there is no `reference`, so no detector was run.")
        shutil.rmtree(folder.scratch, ignore_errors=True)
        write_wakes(folder.path, wakes if any(row.wake_rule for row in rows) else None)
        if not all(target.attacks for target in session.targets.values()):
            notes.append(wording.NO_ATTACKS)
        results = Results(
            incomplete=recorded.incomplete,
            notes=list(dict.fromkeys(notes + recorded.notes)),
            provenance=provenance(plan, recorded, facts),
            conditions={name: session.place(name) for name in session.conditions},
            attacks=session.variants,
            rows=rows,
            over_seeds=over_seeds(session, rows),
            labels=by_label(session, clips),
            health=recorded.health,
            verdicts=list(judge_models(session, clips)),
        )
        if session.expect:
            results.verdicts += judge(session.expect, results)
        return results, clips

    def _evaluation(self, session: Session, target: Target, captures: Captures) -> "_Evaluation":
        first = next(each for each in self.plan.targets if each.name == target.name)
        scratch = self._scratch / key_of(target.name, session.seed)
        own = target, witnesses(first), self.facts[target.name], captures
        return _Evaluation(session, *own, self.folder, scratch, self.workers)


@dataclass(frozen=True)
class _Evaluation:
    """One target under one seed. `tried` are the witnesses that `facts` speak of."""

    session: Session
    target: Target
    tried: list[Clip]
    facts: ModelFacts
    captures: Captures
    folder: RunFolder
    scratch: Path
    """For scores that no later run may use."""
    workers: Workers

    def measure(self) -> _Measured:
        spec = self.target.spec.model
        if spec.stream:
            return self._streamed()
        if spec.log:
            return self._closed(spec.log)
        return self._tally(self.captures, self.scored())

    def scored(self) -> list[Scored]:
        """The scores of a model that is asked about one clip at a time."""
        spec = self.target.spec.model
        handle = ModelHandle(self.facts.load_key, self._journal, spec, self.facts.key)
        with _confirming(handle, self.tried) if spec.is_remote else nullcontext():
            return self._score(handle, self.captures, self._witnesses)

    def _streamed(self) -> _Measured:
        streams = Streams(
            self.target,
            self.facts,
            self._witnesses,
            self._at([DIGITAL, *self.session.recorders]),
            self.folder,
        )
        streams.listen(self.workers)
        wakes = Wakes(
            self.target, wake_words(self.target, self.folder), list(streams.captures), streams.hearings
        )
        cells = None
        if self.target.reference:
            spec = self.target.spec.model.in_context()
            handle = ModelHandle(f"{self.facts.load_key} in context", None, spec, spec.key())
            cells = self._score(handle, streams.in_context(), ())
            if self._witnesses:
                streams.confirm(
                    *self.workers.map(witnessed, [(handle, self._witnesses)], "Checking the model")
                )
        return self._tally(self.captures, wakes.answered(cells), wakes)

    def _closed(self, log: WakeLog) -> _Measured:
        from harness.run.closed import ClosedDevice

        words = wake_words(self.target, self.folder)
        device = ClosedDevice(self.target, words, self._at([recorder_beside(self.session, log)]), self.folder)
        device.match(self.session.max_lost)
        wakes = Wakes(self.target, words, list(device.captures), device.hearings)
        return self._tally(device.captures, wakes.answered(None), wakes)

    def _score(self, handle: ModelHandle, captures: Captures, checked: Sequence[Path]) -> list[Scored]:
        spec, run, scratch = handle.spec, self.folder.path, self.scratch
        code = [code_key(package) for package in ("step", "harness.evaluate", "harness.models")]
        cache = self.folder.scores / key_of(handle.files_key, code) if spec.is_identified else scratch
        # A URL is asked from this one process, which keeps to its limits on rate and queries.
        workers = Workers() if spec.is_remote else self.workers

        def do(tasks: dict[Path, list[ProbeTask]], description: str) -> None:
            jobs = [ProbeJob(handle, answers, some, list(checked)) for answers, some in tasks.items()]
            for labels in workers.map(probe, jobs, f"{description} {self.target.name}"):
                if not all(map(spec.label_matches, labels, self.facts.witnessed)):
                    raise ModelChanged(spec.name)

        groups = {clip.clip_id: clip.file.group for clip in self.target.reference}
        return Schedule(self.session, _labelled(self.target), groups, captures, run, cache, scratch).score(do)

    def _tally(self, captures: Captures, cells: list[Scored], wakes: Wakes | None = None) -> _Measured:
        rows, lines = tally(self.session, self.target.name, _labelled(self.target), captures, cells)
        saved = {(*cell.station, cell.detector): cell.saved for cell in cells}
        for row in rows:
            if file := saved[row.recorder, row.condition, row.detector]:
                row.detector_file = export_detector(self.folder.path, row, file)
        return (*wakes.complete(rows, lines), list(wakes.events())) if wakes else (rows, lines, [])

    def _at(self, recorders: list[str]) -> Captures:
        """The captures of these recorders under this seed's conditions."""
        stations = ((recorder, condition) for condition in self.session.conditions for recorder in recorders)
        return {station: self.captures[station] for station in stations}

    @property
    def _witnesses(self) -> tuple[Path, ...]:
        return tuple(
            source_path(self.folder.path, clip.clip_id) for clip in self.tried if self.facts.witnessed
        )

    @property
    def _journal(self) -> Path | None:
        is_remote = self.target.spec.model.is_remote
        return self.folder.journals / f"journal-{self.facts.key}.jsonl" if is_remote else None


@contextmanager
def _confirming(handle: ModelHandle, clips: list[Clip]) -> Iterator[None]:
    """Check a URL's stored answers against the server before the block, and all its answers after it."""
    audio = [clip.load() for clip in clips]
    try:
        opened(handle).confirm(audio)
        yield
        unchanged = opened(handle).confirm(audio)
    except Incomplete as stop:
        raise Incomplete(f"{stop} The answers so far are kept: run the same command to resume.") from None
    if not unchanged:
        raise ModelChanged(handle.spec.name)


def _labelled(target: Target) -> list[LabelledClip]:
    return [
        LabelledClip(
            clip_id=clip.clip_id,
            role=clip.role,
            attack=clip.attack,
            label=clip.file.label,
            source=source_name(clip),
            source_audio=clip.source.digest,
            held_out=clip.clip_id in target.held_out,
        )
        for clip in target.clips
    ]
