"""Playing takes to the simulated recorders. All conditions go at once, so that the workers stay busy."""

import operator
from collections.abc import Iterable

from harness.rig.recorders import Recorder, Scene, SimulatedRecorder
from harness.run.retakes import Player, Wanted
from harness.run.takes import holding
from harness.takes import Take


class SimulatedPlayer(Player):
    def played(self, recorder: Recorder, condition: str) -> Iterable[Take]:
        recordings = self.store.listed(recorder.name, condition)
        return [take for takes in recordings.values() for take in takes]

    def play(self, due: dict[str, Wanted], attempt: int) -> None:
        jobs = []
        for condition, wanted in due.items():
            for name, clips in wanted.items():
                recorder = self.session.recorder(name, condition)
                assert isinstance(recorder, SimulatedRecorder)
                root = self.store.folder.recordings
                jobs += [recorder.job(root, scene) for scene in self._scenes(recorder, condition, clips)]
        self.workers.map(operator.call, jobs, "Simulating")
        self.store.align(self.workers)

    def _scenes(self, recorder: Recorder, condition: str, clips: set[str]) -> list[Scene]:
        """A take that the recorder has heard would only give the same recording, so others are used."""
        heard = list(self.played(recorder, condition))
        unheard = (scene.take for scene in self.takes.scenes(condition) if scene.take not in heard)
        takes, left = holding(unheard, clips)
        takes += self.takes.write_for_simulation(condition, left)
        return [scene for scene in self.takes.scenes(condition) if scene.take in takes]
