"""Where jobs run: here, on local processes or on a Dask cluster, all as `concurrent.futures` executors."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from harness.errors import Incomplete, InputError, import_extra
from harness.io.terminal import track

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

MAX_DEFAULT_JOBS = 8
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Workers:
    """Runs jobs that pickle and that are safe to repeat. With no executor, they run here in turn."""

    executor: Executor | None = None

    def map(self, work: Callable[[Job], Outcome], jobs: Sequence[Job], description: str) -> list[Outcome]:
        """Call `work` on each of `jobs`, under a progress bar with this `description`."""
        if not jobs:
            return []
        if self.executor is None:
            return [work(job) for job in track(jobs, description)]
        futures = [self.executor.submit(work, job) for job in jobs]
        try:
            for future in track(as_completed(futures), description, len(futures)):
                future.result()
        except BrokenExecutor as error:
            raise Incomplete(
                f"A worker process died. Run again to resume, with fewer --jobs. {error}"
            ) from None
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]


def default_jobs() -> int:
    import loky

    return min(loky.cpu_count(), MAX_DEFAULT_JOBS)


@contextmanager
def threads(count: int) -> Iterator[Workers]:
    """Threads, which are enough for numpy work because it releases the interpreter's lock."""
    with ThreadPoolExecutor(count) as executor:
        yield Workers(executor if count > 1 else None)


@contextmanager
def processes(count: int) -> Iterator[Workers]:
    """Processes that start with the first job, and share the cores between them."""
    import loky

    share = str(max(1, loky.cpu_count() // count))
    executor = loky.ProcessPoolExecutor(
        count, env=dict.fromkeys(THREAD_COUNTS, share), initializer=_follow_parent
    )
    try:
        yield Workers(executor)
    finally:
        executor.shutdown(kill_workers=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it ends, even by kill -9."""
    import signal
    import threading

    import psutil

    def wait_then_exit() -> None:
        psutil.Process(os.getppid()).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_then_exit, daemon=True).start()


@contextmanager
def cluster(address: str, run: Path) -> Iterator[Workers]:
    """An existing Dask cluster, whose workers must see the run folder under the same path."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {address}: {error}") from None
    with client:
        if blind := [worker for worker, sees in client.run(run.is_dir).items() if not sees]:
            raise InputError(
                f"The Dask worker {blind[0]} cannot see {run}. Put --out on a shared file system."
            )
        try:
            yield Workers(client.get_executor(pure=False))
        except distributed.KilledWorker as error:
            raise Incomplete(f"One job keeps killing Dask workers. Run again to resume. {error}") from None
