"""A grid gives the same numbers in turn, on local processes and on a Dask cluster."""

import os
import signal
import threading

import pytest
from distributed import LocalCluster

from harness.errors import InputError


@pytest.fixture
def serial(project):
    project.session["grid"] = {"snr_db": [5, 30], "level_db": [0, -6]}
    return project.run(project.folder / "serial", jobs=1)


def test_a_grid_makes_a_condition_of_each_combination_on_local_processes(project, serial):
    assert serial.conditions["snr_db=5 level_db=-6"] == {"snr_db": 5, "level_db": -6}
    snr_db = {entry.condition: entry.snr_db for entry in serial.health}
    assert len(snr_db) == 4
    assert snr_db["snr_db=30 level_db=0"] - snr_db["snr_db=30 level_db=-6"] == pytest.approx(6, abs=1)
    assert project.run(jobs=2) == serial


def test_a_dask_cluster_gives_the_same_numbers_when_a_worker_is_killed(project, serial):
    done, killed = threading.Event(), []

    def kill_a_scoring_worker(cluster):
        while not (done.wait(0.01) or killed):
            for worker in list(cluster.scheduler.workers.values()):
                if not killed and any("probe" in str(task.key) for task in list(worker.processing)):
                    os.kill(worker.pid, signal.SIGKILL)
                    killed.append(worker.pid)

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        killer = threading.Thread(target=kill_a_scoring_worker, args=[cluster])
        killer.start()
        try:
            results = project.run(scheduler=cluster.scheduler_address)
        finally:
            done.set()
            killer.join()
    assert killed
    assert results == serial


def test_a_wrong_scheduler_address_is_bad_input(project):
    with pytest.raises(InputError, match="--scheduler"):
        project.run(scheduler="nonsense://")
