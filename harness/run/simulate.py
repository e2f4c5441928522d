"""Playing takes to the simulated recorders. All conditions and seeds go at once, to keep the workers busy."""

import operator
from collections.abc import Callable, Iterable, Iterator

from harness.rig.recorders import Recorder, Scene, SimulatedRecorder
from harness.run.recordings import RecordingStore
from harness.run.retakes import Needs, Wanted, retake
from harness.run.takes import holding
from harness.run.workers import Workers
from harness.takes import Take


def simulate_all(stores: list[RecordingStore], workers: Workers) -> None:
    """Make and align the recordings that these stores lack."""

    def play(due: dict[Simulation, dict[str, Wanted]], attempt: int) -> None:
        jobs = [job for simulation, own in due.items() for job in simulation.jobs(own)]
        workers.map(operator.call, jobs, "Simulating")
        for simulation in due:
            simulation.store.align(workers)

    for store in stores:
        store.align(workers)
    retake(
        {Simulation(store, workers, store.session.rig): store.session.conditions for store in stores}, play
    )


class Simulation(Needs):
    def played(self, recorder: Recorder, condition: str) -> Iterable[Take]:
        recordings = self.store.listed(recorder.name, condition)
        return [take for takes in recordings.values() for take in takes]

    def jobs(self, due: dict[str, Wanted]) -> Iterator[Callable[[], object]]:
        """Write the takes that are due, and yield a call that makes each recording."""
        for condition, wanted in due.items():
            for name, clips in wanted.items():
                recorder = self.session.recorder(name, condition)
                assert isinstance(recorder, SimulatedRecorder)
                root = self.store.folder.recordings
                yield from (recorder.job(root, scene) for scene in self._scenes(recorder, condition, clips))

    def _scenes(self, recorder: Recorder, condition: str, clips: set[str]) -> list[Scene]:
        """A take that the recorder has heard would only give the same recording, so others are used."""
        heard = list(self.played(recorder, condition))
        unheard = (scene.take for scene in self.takes.scenes(condition) if scene.take not in heard)
        takes, left = holding(unheard, clips)
        takes += self.takes.write_for_simulation(condition, left)
        return [scene for scene in self.takes.scenes(condition) if scene.take in takes]
