"""Where a run's work goes: the model scores while the simulator works, and each GPU holds one copy of it."""

import os
import threading
from contextlib import ExitStack

import pytest

from harness.plan import make_plan
from harness.run import crew, measure, simulate, workers
from harness.run.targets import ModelFacts


@pytest.mark.parametrize("as_code", [False, True])
def test_early_captures_are_scored_while_later_ones_are_simulated_and_nothing_changes(
    project, queries, file_queries, monkeypatch, as_code
):
    if not as_code:
        project.target["model"] = {
            "path": str(project.spare("test", "go")[0].parents[3] / "model.safetensors")
        }
    project.session["conditions"] = {"near": {}, "far": {"level_db": -12}}
    serial, serial_queries = project.run(project.folder / "serial", jobs=1), file_queries()
    near_is_scored, run, ahead = threading.Event(), simulate.SimulationJob.run, measure.Measuring.ahead

    def far_waits(job):
        assert job.condition == "near" or near_is_scored.wait(120)
        run(job)

    def noting(self, session, target, captures):
        ahead(self, session, target, captures)
        if ("wire", "near") in captures:
            near_is_scored.set()

    monkeypatch.setattr(workers, "default_jobs", lambda: 2)
    monkeypatch.setattr(simulate.SimulationJob, "run", far_waits)
    monkeypatch.setattr(measure.Measuring, "ahead", noting)
    overlapped = project.run()
    assert [row.model_dump(exclude={"threshold"}) for row in overlapped.rows] == [
        row.model_dump(exclude={"threshold"}) for row in serial.rows
    ]
    # Each batch of work ends by asking a `python:` model about a few clips again.
    assert serial_queries <= file_queries() <= serial_queries + 50 * as_code


def test_each_gpu_gets_one_process_that_sees_no_other():
    with workers.one_for_each_gpu(["3", "5"]) as pool:
        seen = pool.map(lambda _: (os.environ["CUDA_VISIBLE_DEVICES"], os.getpid()), range(8), "")
    assert sorted(gpu for gpu, _ in set(seen)) == ["3", "5"]


@pytest.mark.parametrize(
    ("device", "named", "gpus", "copies"),
    [("cpu", None, 0, 5), ("cuda", None, 1, 1), ("cuda", None, 3, 3), ("cuda:1", "cuda:1", 3, 1)],
)
def test_a_large_machine_uses_every_core_and_one_model_for_each_gpu(
    project, monkeypatch, device, named, gpus, copies
):
    project.session["grid"] = {"snr_db": [0, 10, 20, 30]}
    project.target["model"]["device"] = named
    monkeypatch.setattr(workers, "default_jobs", lambda: 48)
    monkeypatch.setattr(workers, "visible_gpus", lambda: list(map(str, range(gpus))))
    facts = {"commands": ModelFacts(key="", trial_key="", load_key="", sample_rate=16000, device=device)}
    with ExitStack() as stack:
        hired = crew.hire(stack, make_plan(project.write()), facts, project.out, None, None)
        assert hired.signals.executor._max_workers == 48
        assert getattr(hired.models.executor, "_max_workers", 1) == copies
