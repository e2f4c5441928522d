"""The second half of a run: from captures to results.

Stored answers are used again only for a model that its files identify. Code and servers can change without a
trace, so a `python:` model is asked everything again in each run. A URL's answers are kept only to finish an
unfinished run, and are first checked against the server.
"""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from harness.errors import Incomplete, ModelChanged
from harness.evaluate.captures import Captures, LabelledClip
from harness.evaluate.gate import judge, judge_models
from harness.evaluate.jobs import ModelHandle, ProbeJob, ProbeTask, opened, probe
from harness.evaluate.schedule import Schedule
from harness.evaluate.seeds import over_seeds
from harness.evaluate.tally import by_label, tally
from harness.io.storage import code_key, key_of, name_of
from harness.plan import Clip, Plan, Target
from harness.results import ClipRow, Results, Row, source_path, wording
from harness.run.export import export_detector
from harness.run.folder import RunFolder
from harness.run.provenance import provenance
from harness.run.record import Recorded
from harness.run.targets import ModelFacts, witnesses
from harness.run.workers import Workers


def measure(
    plan: Plan, folder: RunFolder, recorded: Recorded, facts: dict[str, ModelFacts], workers: Workers
) -> tuple[Results, list[ClipRow]]:
    """Score every target's captures, and apply the gates."""
    session, rows, clips, notes = plan.session, [], [], list(plan.notes)
    shutil.rmtree(folder.scratch, ignore_errors=True)
    for number, target in enumerate(plan.targets):
        captures = recorded.by_target[target.name]
        for part in plan.by_seed:
            target_rows, target_clips = _evaluate(
                part, part.targets[number], witnesses(target), facts[target.name], captures, folder, workers
            )
            rows += target_rows
            clips += target_clips
        notes += [f"{target.name}: {note}" for note in facts[target.name].notes]
        if session.detectors and not target.reference:
            notes.append(f"{target.name}: there is no `reference`, so no detector was run.")
    shutil.rmtree(folder.scratch, ignore_errors=True)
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


def _evaluate(
    plan: Plan,
    target: Target,
    tried: list[Clip],
    facts: ModelFacts,
    captures: Captures,
    folder: RunFolder,
    workers: Workers,
) -> tuple[list[Row], list[ClipRow]]:
    """Score one target under one seed. `tried` are the witnesses that `facts` speak of."""
    spec, clips, scratch = target.spec.model, _labelled(target), folder.scratch / uuid.uuid4().hex
    code = [code_key(package) for package in ("step", "harness.evaluate", "harness.models")]
    cache = folder.scores / key_of(facts.key, code) if spec.is_identified else scratch
    journal = folder.journals / f"journal-{facts.key}.jsonl" if spec.is_remote else None
    handle = ModelHandle(facts.load_key, journal, spec, facts.key)
    checked = [source_path(folder.path, clip.clip_id) for clip in tried if facts.witnessed]
    # A URL is asked from this one process, which keeps to its limits on rate and queries.
    workers = Workers() if spec.is_remote else workers

    def do(tasks: dict[Path, list[ProbeTask]], description: str) -> None:
        jobs = [ProbeJob(handle, answers, some, checked) for answers, some in tasks.items()]
        for labels in workers.map(probe, jobs, f"{description} {target.name}"):
            if not all(map(spec.label_matches, labels, facts.witnessed)):
                raise ModelChanged(spec.name)

    with _confirming(handle, tried) if spec.is_remote else nullcontext():
        cells = Schedule(plan.session, clips, captures, folder.path, cache, scratch).score(do)
    rows, lines = tally(plan.session, target.name, clips, captures, cells)
    saved = {(*cell.station, cell.detector): cell.saved for cell in cells}
    for row in rows:
        if file := saved[row.recorder, row.condition, row.detector]:
            row.detector_file = export_detector(folder.path, row, file)
    return rows, lines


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
            source=f"{name_of(clip.file.path.parent)}/{clip.file.name}",
            source_audio=clip.source.digest,
            held_out=clip.clip_id in target.held_out,
        )
        for clip in target.clips
    ]
