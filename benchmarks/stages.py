"""The processor time of each stage before the model, for each clip.

    python benchmarks/stages.py SESSION

The session's recorders must be simulated. Reading, storing and writing the takes are shared by all recorders.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.plan import make_plan
from harness.rig.recorders import SimulatedRecorder
from harness.run.folder import RunFolder
from harness.run.takes import TakeStore

REPEATS = 3


def time_stages(session: Path, out: Path) -> dict[str, float]:
    """Milliseconds for each clip, by stage, under the session's first condition."""
    spent_s: Counter[str] = Counter()

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        start_s = time.process_time()
        yield
        spent_s[stage] += time.process_time() - start_s  # type: ignore[assignment]

    with timed("read the clips"):
        plan = make_plan(session)
    folder, condition = RunFolder(out), next(iter(plan.session.conditions))
    takes = TakeStore(plan, folder)
    with timed("store the clips"):
        takes.store_sources()
    with timed("write the takes"):
        takes.write_for_simulation(condition, plan.playlist.keys())
    for name in plan.session.recorders:
        recorder = plan.session.recorder(name, condition)
        assert isinstance(recorder, SimulatedRecorder)
        with timed(f"simulate {name}"):
            for scene in takes.scenes(condition):
                recorder.job(folder.recordings, scene)()
    return {stage: 1000 * seconds / len(plan.playlist) for stage, seconds in spent_s.items()}


def main(session: Path) -> None:
    """Print the least of several tries, which leaves out imports and what is computed once in a process."""
    tries = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as out:
            tries.append(time_stages(session, Path(out)))
    for stage in tries[0]:
        print(f"{min(each[stage] for each in tries):6.2f} ms  {stage}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
