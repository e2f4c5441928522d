"""The whole job, in order: plan, record, align, cut, score, report. Each call resumes the last."""

import shutil
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.config.session import Session
from harness.errors import HarnessError
from harness.evaluate.jobs import close_models
from harness.io.storage import refuse_overwriting
from harness.io.yaml import paths_in
from harness.plan import Plan, make_plan
from harness.results import Results
from harness.run import record, workers
from harness.run.crew import hire
from harness.run.folder import OVERWRITTEN, RunFolder
from harness.run.measure import Measuring
from harness.run.publish import publish, publish_unfinished
from harness.run.targets import keep_facts
from harness.run.wake_targets import suit_models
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


def render(path: Path, out: Path, *, retake: bool = False) -> list[Take]:
    """Write the takes, and return those to play. Models are tried only if one streams, for its pauses."""
    folder = RunFolder(out)
    plan = make_plan(path, folder.state.memory)
    if any(target.spec.model.stream for target in plan.targets):
        try:
            plan, _ = suit_models(plan, folder.state.memory, folder.models, Workers())
        finally:
            close_models()
    with folder.opened():
        return record.render(plan, folder, retake=retake)


def run(path: Path, out: Path, options: Options, session: Session | None = None) -> Results:
    """Run the session at `path`, or `session` in its place, into the folder `out`."""
    publish_unfinished(out)
    try:
        folder = RunFolder(out)
        return _run(make_plan(path, folder.state.memory, session), folder, options)
    except BaseException as failure:
        with suppress(HarnessError, OSError):
            publish_unfinished(out, failure)
        raise
    finally:
        close_models()


def _run(plan: Plan, folder: RunFolder, options: Options) -> Results:
    refuse_overwriting([folder.path / name for name in OVERWRITTEN], _inputs(plan))
    # The models are tried first, so that a session with a mistake leaves no run folder behind.
    with _trial_workers(plan.session) as trial_workers:
        kept = None if options.fresh else folder.models
        plan, facts = suit_models(plan, folder.state.memory, kept, trial_workers)
    with folder.opened(), ExitStack() as stack:
        keep_facts(plan, facts, folder.models)
        for answers in (folder.scores, folder.journals) if options.fresh else ():
            shutil.rmtree(answers, ignore_errors=True)
        crew = hire(stack, plan, facts, folder.path, options.jobs, options.scheduler)
        measuring = Measuring(plan, folder, facts, crew.models)
        recorded = record.record(
            plan,
            folder,
            crew.signals,
            unattended=options.unattended,
            retake=options.retake,
            ready=measuring.ahead if crew.scores_ahead else None,
        )
        results, clips = measuring.finish(recorded)
        publish(folder.path, results, clips)
        if not results.incomplete:
            shutil.rmtree(folder.journals, ignore_errors=True)
        return results


def _inputs(plan: Plan) -> set[Path]:
    """The session, the files that its targets name, and the folders that their clips lie in."""
    folders = {clip.file.path.parent for clip in plan.playlist.values()}
    return {plan.path, *paths_in(plan.session.targets), *folders}


def _trial_workers(session: Session) -> AbstractContextManager[Workers]:
    """With a loudspeaker, models are tried in a child process, which frees their memory for the recording."""
    return workers.processes(1) if session.loudspeaker else nullcontext(Workers())
