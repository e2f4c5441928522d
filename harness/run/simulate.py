"""Takes through the simulated recorders, until each has its clips or has used up its retakes."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness.io.storage import seed_of
from harness.rig.simulated import SimulateSpec
from harness.rig.specs import NoiseSpec
from harness.run.archive import Archive, clips_in
from harness.run.ledger import read_ledger
from harness.run.workers import Workers


@dataclass(frozen=True)
class SimulateJob:
    playback: Path
    spec: SimulateSpec
    seed: int
    out: Path
    level_db: float
    noise: NoiseSpec | None
    speech: Path
    """The take that sets the noise level, so that a retake of faint clips meets the same room."""


def simulate_take(job: SimulateJob) -> None:
    from harness.rig.simulated import simulate

    simulate(
        job.playback, job.spec, job.seed, job.out, level_db=job.level_db, noise=job.noise, speech=job.speech
    )


def simulate_recorders(archive: Archive, workers: Workers) -> None:
    session = archive.session
    while jobs := [
        job
        for condition in session.conditions
        for recorder in session.named("simulate")
        for job in _next_jobs(archive, recorder, condition)
    ]:
        workers.map(simulate_take, jobs, "Simulating")
        archive.align(workers)


def _next_jobs(archive: Archive, recorder: str, condition: str) -> list[SimulateJob]:
    session = archive.session
    tries: Counter[str] = Counter()
    unheard = []
    for take in archive.takes_of(condition):
        if archive.simulated_path(recorder, condition, take).exists():
            tries.update(clips_in(take))
        else:
            unheard.append(take)
    lost = read_ledger(archive, recorder, condition).lost
    wanted = {clip_id for clip_id in lost if tries[clip_id] <= session.playback.max_retakes}
    return [
        SimulateJob(
            take.playback,
            session.simulation(recorder, condition),
            seed_of(session.seed, recorder, take.code),
            archive.simulated_path(recorder, condition, take),
            session.conditions[condition].level_db,
            session.conditions[condition].noise,
            archive.takes_of(condition)[0].playback,
        )
        for take in archive.cover(condition, wanted, unheard, physical=False)
    ]
