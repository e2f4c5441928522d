"""Takes through the simulated recorders, until each has its clips or has used up its retakes."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.io.storage import seed_of
from harness.rig.simulated import SimulateSpec
from harness.rig.specs import NoiseSpec
from harness.run.archive import Archive, clips_in
from harness.run.ledger import read_ledger
from harness.run.workers import Workers
from harness.takes.markers import MARKER_S

if TYPE_CHECKING:
    from harness.rig.simulated.levels import Spectrum


@dataclass(frozen=True)
class SimulateJob:
    playback: Path
    spec: SimulateSpec
    seed: int
    out: Path
    level_db: float
    noise: NoiseSpec | None
    speech: "Spectrum"
    restarts_s: list[float]


def simulate_take(job: SimulateJob) -> None:
    from harness.rig.simulated import simulate

    simulate(
        job.playback,
        job.spec,
        job.seed,
        job.out,
        level_db=job.level_db,
        noise=job.noise,
        speech=job.speech,
        restarts_s=job.restarts_s,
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
    for take in archive.simulated_takes(condition):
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
            speech.spectrum.amplified(take.gain_db),
            [start_s + after_s for start_s in take.marker_starts_s for after_s in (0, MARKER_S)],
        )
        for take in archive.cover(condition, wanted, unheard, physical=False)
        if (speech := archive.speech_of(condition, take))
    ]
