"""Decides how many workers a run gets, and where its models live."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.evaluate.jobs import close_models
from harness.plan import Plan
from harness.run import workers
from harness.run.targets import ModelFacts
from harness.run.workers import Workers

# From this many captures on, processes repay the seconds that they take to start.
MANY_CAPTURES = 10_000


@dataclass(frozen=True)
class Crew:
    signals: Workers
    """They simulate, align and cut."""
    models: Workers
    scores_ahead: bool = False
    """Whether the models should score the first captures while later ones are being made.

    That gains nothing where the models have a process on every core anyway.
    """


def hire(
    stack: ExitStack,
    plan: Plan,
    facts: dict[str, ModelFacts],
    run: Path,
    jobs: int | None,
    scheduler: str | None,
) -> Crew:
    """Workers that last as long as `stack`. `jobs` and `scheduler` are the options of `harness run`."""
    if scheduler:
        cluster = stack.enter_context(workers.cluster(scheduler, run))
        return Crew(cluster, cluster)
    session = plan.session
    # In a room, takes come one at a time, and memory is better left to the recording.
    count = jobs or (1 if session.loudspeaker else workers.default_jobs())
    stations = 1 + len(session.recorders) * len(session.conditions)
    if count == 1 or not (jobs or session.grid or stations * len(plan.playlist) >= MANY_CAPTURES):
        # The model stays in this process, where its own threads use the cores best.
        return Crew(stack.enter_context(workers.threads(count)), Workers(), scores_ahead=True)
    signals = stack.enter_context(workers.processes(count))
    if all(each.device == "cpu" for each in facts.values()):
        # A second pool, because loky restarts a worker that grows late in its life, as by loading torch.
        return Crew(signals, stack.enter_context(workers.processes(min(count, stations))))
    is_placed = any(":" in (target.model.device or "") for target in session.targets.values())
    if is_placed or len(gpus := workers.visible_gpus()[:count]) < 2:
        return Crew(signals, Workers(), scores_ahead=True)
    close_models()
    return Crew(signals, stack.enter_context(workers.one_for_each_gpu(gpus)), scores_ahead=True)
