"""The whole job, in order: plan, record, align, cut, score, report. Each call resumes the last."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness.config.session import Session
from harness.evaluate.gate import judge
from harness.plan import Plan, make_plan
from harness.results import ClipRow, Results, wording
from harness.run import probing, record, workers
from harness.run.folder import RunFolder
from harness.run.provenance import provenance
from harness.run.publish import mark_stopped, publish
from harness.run.scoring import Scorer, Station
from harness.run.tally import tally
from harness.run.targets import ModelFacts, forget_remote, try_models
from harness.run.workers import Workers
from harness.takes import Take


@dataclass(frozen=True)
class Options:
    """The options of `harness run`."""

    fresh: bool = False
    unattended: bool = False
    retake: bool = False
    jobs: int | None = None
    scheduler: str | None = None


def default_out(session: Path) -> Path:
    return session.parent / "runs" / session.stem


def render(path: Path, out: Path, *, retake: bool = False) -> list[Take]:
    """Write the takes, and return those to play. No model is loaded."""
    folder = RunFolder(out)
    plan = make_plan(path, folder.state.memory)
    with folder.opened():
        return record.render(plan, folder, retake=retake)


def run(path: Path, out: Path, options: Options, session: Session | None = None) -> Results:
    """Run the session at `path`, or `session` in its place."""
    folder = RunFolder(out)
    folder.check_free()
    try:
        return _run(make_plan(path, folder.state.memory, session), folder, options)
    except BaseException as failure:
        mark_stopped(folder, failure)
        raise


def _run(plan: Plan, folder: RunFolder, options: Options) -> Results:
    with _checked_and_opened(plan, folder, fresh=options.fresh) as facts, ExitStack() as stack:
        stack.callback(probing.opened.cache_clear)
        signal_workers, model_workers = _start_workers(stack, plan.session, folder, options)
        recorded = record.record(
            plan, folder, signal_workers, unattended=options.unattended, retake=options.retake
        )
        results, clips = _measure(plan, folder, recorded, facts, model_workers)
        publish(folder, results, clips)
        if not results.incomplete:
            # A URL may serve another model tomorrow, so its answers only ever finish a run.
            shutil.rmtree(_scores_folder(folder, remote=True), ignore_errors=True)
            forget_remote(folder.models)
        return results


def _scores_folder(folder: RunFolder, *, remote: bool) -> Path:
    return folder.cache / ("unfinished" if remote else "scores")


@contextmanager
def _checked_and_opened(plan: Plan, folder: RunFolder, *, fresh: bool) -> Iterator[dict[str, ModelFacts]]:
    """Try the models first, so that a session with a mistake leaves no run folder behind."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        if folder.models.exists() and not fresh:
            shutil.copytree(folder.models, scratch, dirs_exist_ok=True)
        with _trial_workers(plan.session) as trial_workers:
            facts = try_models(plan, Path(scratch), trial_workers)
        stack.enter_context(folder.opened())
        shutil.copytree(scratch, folder.models, dirs_exist_ok=True)
        if fresh:
            for remote in (False, True):
                shutil.rmtree(_scores_folder(folder, remote=remote), ignore_errors=True)
        yield facts


def _trial_workers(session: Session) -> AbstractContextManager[Workers]:
    """A process that records for hours should not hold torch and the models meanwhile."""
    return workers.processes(1) if session.loudspeaker else nullcontext(Workers())


def _start_workers(
    stack: ExitStack, session: Session, folder: RunFolder, options: Options
) -> tuple[Workers, Workers]:
    """Workers for the signal stages, and for the model. A model's own threads serve a small run best."""
    if options.scheduler:
        cluster = stack.enter_context(workers.cluster(options.scheduler, folder.path))
        return cluster, cluster
    # In a room, takes come one at a time, and memory is better left to the recording.
    count = options.jobs or (1 if session.loudspeaker else workers.default_jobs())
    if count > 1 and (session.grid or options.jobs):
        # Two pools, since loky takes a worker that loads torch late in its life for a leak, and restarts it.
        return stack.enter_context(workers.processes(count)), stack.enter_context(workers.processes(count))
    return stack.enter_context(workers.threads(count)), Workers()


def _measure(
    plan: Plan,
    folder: RunFolder,
    recorded: record.Recorded,
    facts: dict[str, ModelFacts],
    model_workers: Workers,
) -> tuple[Results, list[ClipRow]]:
    session = plan.session
    stations = {place: Station(*place, heard) for place, heard in recorded.captures.items()}
    rows, clips, notes = [], [], list(plan.notes)
    for target in plan.targets:
        remote = target.spec.model.is_remote
        scorer = Scorer(
            plan, target, facts[target.name].key, folder.path, _scores_folder(folder, remote=remote)
        )
        # One process keeps a URL's rate and query limits.
        cells = scorer.score(stations, Workers() if remote else model_workers)
        target_rows, target_clips = tally(session, target, cells)
        rows += target_rows
        clips += target_clips
        notes += [f"{target.name}: {note}" for note in facts[target.name].notes]
    if not all(target.attacks for target in session.targets.values()):
        notes.append(wording.NO_ATTACKS)
    notes += recorded.notes
    results = Results(
        incomplete=recorded.incomplete,
        notes=list(dict.fromkeys(notes)),
        provenance=provenance(plan, recorded, facts),
        conditions={name: session.place(name) for name in session.conditions},
        rows=rows,
        health=recorded.health,
    )
    if session.expect:
        results.verdicts = judge(session.expect, results)
    return results, clips
