"""Playing takes to the simulated recorders. All conditions and seeds go at once, to keep the workers busy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

from harness.rig.recorders import Recorder, Scene, SimulatedRecorder
from harness.run.alignments import AlignJob
from harness.run.recordings import RecordingStore
from harness.run.retakes import Needs, Wanted, retake
from harness.run.takes import holding
from harness.run.workers import Workers, finish
from harness.takes import Take

Meanwhile = Callable[[RecordingStore, list[str]], Iterator[None]]
"""Work on a store's first conditions, which are aligned. It yields wherever it can be left off."""


def simulate_all(stores: list[RecordingStore], workers: Workers, meanwhile: Meanwhile | None = None) -> None:
    """Make and align the recordings that these stores lack."""

    def play(due: dict[Simulation, dict[str, Wanted]], attempt: int) -> None:
        jobs = [job for simulation, own in due.items() for job in simulation.jobs(own)]
        if meanwhile and workers.executor and not attempt:
            with workers.started(SimulationJob.run, jobs) as futures:
                for _ in _while_waiting(meanwhile, [each.store for each in due], jobs, futures):
                    if all(future.done() for future in futures):
                        break
                finish(futures, "Simulating")
        else:
            workers.map(SimulationJob.run, jobs, "Simulating")
        for simulation in due:
            simulation.store.align(workers)

    for store in stores:
        store.align(workers)
    retake(
        {Simulation(store, workers, store.session.rig): store.session.conditions for store in stores}, play
    )


def _while_waiting(
    meanwhile: Meanwhile,
    stores: list[RecordingStore],
    jobs: list["SimulationJob"],
    futures: list[Future[None]],
) -> Iterator[None]:
    """Call `meanwhile` with no conditions, and then with one more each time that its recordings are done."""
    by_condition: defaultdict[tuple[int, str], list[Future[None]]] = defaultdict(list)
    for job, future in zip(jobs, futures, strict=True):
        by_condition[job.store_id, job.condition].append(future)
    for store in stores:
        yield from meanwhile(store, [])
    for store in stores:
        conditions = list(store.session.conditions)
        for count, condition in enumerate(conditions, 1):
            finish(by_condition[id(store), condition], "Simulating")
            yield
            store.align(Workers(), condition)
            yield from meanwhile(store, conditions[:count])


@dataclass(frozen=True)
class SimulationJob:
    """Makes one recording, and aligns it."""

    store_id: int
    condition: str
    simulate: Callable[[], object]
    alignment: AlignJob

    def run(self) -> None:
        self.simulate()
        self.alignment.run()


class Simulation(Needs):
    def played(self, recorder: Recorder, condition: str) -> Iterable[Take]:
        recordings = self.store.listed(recorder.name, condition)
        return [take for takes in recordings.values() for take in takes]

    def jobs(self, due: dict[str, Wanted]) -> Iterator[SimulationJob]:
        """Write the takes that are due, and yield a job for each recording."""
        for condition, wanted in due.items():
            for name, clips in wanted.items():
                recorder = self.session.recorder(name, condition)
                assert isinstance(recorder, SimulatedRecorder)
                root = self.store.folder.recordings
                for scene in self._scenes(recorder, condition, clips):
                    alignment = self.store.align_job(name, recorder.path(root, scene), [scene.take])
                    yield SimulationJob(id(self.store), condition, recorder.job(root, scene), alignment)

    def _scenes(self, recorder: Recorder, condition: str, clips: set[str]) -> list[Scene]:
        """A take that the recorder has heard would only give the same recording, so others are used."""
        heard = list(self.played(recorder, condition))
        unheard = (scene.take for scene in self.takes.scenes(condition) if scene.take not in heard)
        takes, left = holding(unheard, clips)
        takes += self.takes.write_for_simulation(condition, left)
        return [scene for scene in self.takes.scenes(condition) if scene.take in takes]
