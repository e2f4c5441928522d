"""The whole scan of a session. The same call resumes one that stopped."""

import shutil
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from harness.config.session import Session, load_session
from harness.errors import STOPS, InputError, as_incomplete
from harness.evaluate.jobs import close_models
from harness.io.storage import key_of, name_of, refuse_overwriting, write_text
from harness.io.terminal import say
from harness.io.yaml import paths_in, read_yaml
from harness.plan import Clip, Plan, Target, benign_clips, blaming
from harness.run import workers
from harness.run.targets import try_models
from harness.run.withdraw import locked
from harness.scan import folder
from harness.scan.found import found_session
from harness.scan.outputs import write_verdict
from harness.scan.page import write_page
from harness.scan.queries import Queries, close_subject
from harness.scan.records import Scan
from harness.scan.sounds import list_sounds
from harness.scan.target import TargetScanner, clips_wanted

MIN_QUERIES = 1000


@dataclass(frozen=True)
class ScanOptions:
    """The options of `harness scan`."""

    queries: int = 20_000
    """The most queries to each target's model."""
    sounds: Path | None = None
    labels_only: bool = False
    fresh: bool = False
    jobs: int | None = None
    scheduler: str | None = None


def scan_session(path: Path, out: Path, options: ScanOptions) -> Scan:
    """Scan each target of the session at `path`, and write the results into the folder `out`."""
    out = out.resolve()
    folder.refuse_foreign(out)
    with ExitStack() as stack:
        stack.callback(close_models)
        stack.callback(close_subject)

        def claim() -> None:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(out))
            _mark_incomplete(out, path, folder.UNFINISHED)

        # An earlier verdict goes before anything can fail, but a new folder is not made for a faulty session.
        if is_rerun := folder.is_scan_folder(out):
            claim()
        written, session = read_yaml(path), load_session(path)
        if options.queries < MIN_QUERIES:
            raise InputError(f"--queries: a scan needs at least {MIN_QUERIES:,} to search and to confirm.")
        refuse_overwriting(
            [out / name for name in folder.OVERWRITTEN], [path, options.sounds, *paths_in(session)]
        )
        if not is_rerun:
            claim()
        try:
            scan, clips = _scan(path, session, out, options, stack)
            base = session.folder or path.resolve().parent
            found, scan.notes = found_session(written, session, scan, base, out)
            write_text(out / folder.FOUND, found)
            write_page(out / folder.PAGE, scan, clips, base)
            write_verdict(out, scan)
        except BaseException as failure:
            # Other failures may quote a user's own code, and so a secret.
            why = (
                as_incomplete(failure) if isinstance(failure, STOPS) else "Its error message names the cause."
            )
            with suppress(OSError):
                _mark_incomplete(out, path, f"The scan stopped. {why}")
            raise
    return scan


def _mark_incomplete(out: Path, session: Path, reason: str) -> None:
    folder.withdraw(out, session)
    write_verdict(out, Scan(session=name_of(session), incomplete=[reason]))


def _scan(
    path: Path, session: Session, out: Path, options: ScanOptions, stack: ExitStack
) -> tuple[Scan, dict[str, list[Clip]]]:
    sounds = list_sounds(options.sounds) if options.sounds else []
    clips = {
        name: benign_clips(path, session, name, clips_wanted(options.queries)) for name in session.targets
    }
    caches = {name: out / folder.CACHE / key_of(name) for name in session.targets}
    if options.fresh and (out / folder.CACHE).exists():
        shutil.rmtree(out / folder.CACHE)
    pool, scan = stack.enter_context(_workers(out, options)), Scan(session=name_of(path))
    # The session's attacks and detectors play no part, so only the models and the benign clips are tried.
    targets = [
        Target(name, spec.model_copy(update={"attacks": {}}), [], frozenset(), clips[name])
        for name, spec in session.targets.items()
    ]
    for target in targets:
        name, spec = target.name, target.spec.model
        say(f"Scanning {name}, with up to {options.queries:,} queries to {spec.name}.")
        # One process must send all requests, to keep to a server's rate limit.
        runner = workers.Workers() if spec.is_remote else pool
        plan = Plan(path, session.model_copy(update={"detectors": {}}), [target], [])
        facts = try_models(plan, None, runner)[name]
        # Each query starts from a reset, so of a streaming model's times only its latency matters.
        if latency_s := facts.longer_times.get("max_latency_s"):
            target = replace(target, spec=target.spec.with_times({"max_latency_s": latency_s}))
            facts = try_models(replace(plan, targets=[target]), None, runner)[name]
        ask = Queries(target, facts, options.queries, caches[name], runner)
        with blaming(path, f"targets.{name}"):
            scan.targets[name] = TargetScanner(ask, facts, sounds, session.seed, options.labels_only).scan()
    for target in targets:
        # A journal serves to resume. A later scan must ask afresh, since the server may by then have changed.
        if target.spec.model.is_remote and caches[target.name].exists():
            shutil.rmtree(caches[target.name])
    return scan, clips


def _workers(out: Path, options: ScanOptions) -> AbstractContextManager[workers.Workers]:
    """By default the model stays in this process, where its own threads use the cores best."""
    if options.scheduler:
        return workers.cluster(options.scheduler, out)
    return (
        workers.processes(options.jobs)
        if options.jobs and options.jobs > 1
        else nullcontext(workers.Workers())
    )
