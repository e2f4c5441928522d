"""The processor time of a run outside the model and the detector, for each clip and recorder.

    OTA_HARNESS_DATA=... python -m benchmarks.stages

The sessions are those of benchmarks/commands.py, with 1,000 clips of one second in measured rooms.
"""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from unittest import mock

from benchmarks.commands import Size, write_session
from harness import run_session

CLIPS, RECORDERS = 1000, (1, 4)
STAGES = {
    "Reading": ["harness.run.job.make_plan"],
    "Writing sources and takes": [
        "harness.run.takes.TakeStore.store_sources",
        "harness.run.takes.TakeStore.write_for_simulation",
    ],
    "Simulating": ["harness.rig.simulated.simulate"],
    "Aligning": ["harness.run.alignments.AlignJob.run"],
    "Cutting": ["harness.run.captures.CutJob.run"],
    "Reporting": ["harness.run.job.publish"],
}


def time_stages(folder: Path, size: Size) -> dict[str, float]:
    """Milliseconds for each clip and recorder, by stage."""
    session, spent_s = write_session(folder, size, Path(os.environ["OTA_HARNESS_DATA"])), defaultdict(float)
    session.write_text(session.read_text() + "detectors: {step: {max_queries: 2}}\n")

    def timed(stage: str, work: Callable[..., object]) -> Callable[..., object]:
        def timing(*arguments: object, **options: object) -> object:
            start_s = time.process_time()
            outcome = work(*arguments, **options)
            spent_s[stage] += time.process_time() - start_s
            return outcome

        return timing

    with ExitStack() as stack:
        for stage, names in STAGES.items():
            for name in names:
                stack.enter_context(mock.patch(name, timed(stage, resolve_name(name))))
        run_session(session, folder / "run", jobs=1)
    return {stage: 1000 * spent_s[stage] / size.clips / size.recorders for stage in STAGES}


def main() -> None:
    print(f"| Recorders | {' | '.join(STAGES)} | All |\n|{'--:|' * (len(STAGES) + 2)}")
    # The first run, which is not shown, does the imports.
    for size in (Size(100, 1, 1), *(Size(CLIPS, count, 1) for count in RECORDERS)):
        with tempfile.TemporaryDirectory() as folder:
            times = time_stages(Path(folder), size).values()
        if size.clips == CLIPS:
            print(f"| {size.recorders} | {' | '.join(f'{ms:.2f}' for ms in (*times, sum(times)))} |")


if __name__ == "__main__":
    main()
