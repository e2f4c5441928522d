"""Where jobs run: here, on local processes or on a Dask cluster, all as `concurrent.futures` executors."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from harness.errors import Incomplete, InputError, import_extra
from harness.io.terminal import track

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

BYTES_A_JOB = 1_500_000_000
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Workers:
    """Runs jobs that pickle and that are safe to repeat. With no executor, they run here in turn."""

    executor: Executor | None = None

    def map(self, work: Callable[[Job], Outcome], jobs: Sequence[Job], description: str) -> list[Outcome]:
        """Call `work` on each of `jobs`, under a progress bar with this `description`."""
        if self.executor is None:
            return [work(job) for job in track(jobs, description)] if jobs else []
        with self.started(work, jobs) as futures:
            return finish(futures, description)

    @contextmanager
    def started(self, work: Callable[[Job], Outcome], jobs: Sequence[Job]) -> Iterator[list[Future[Outcome]]]:
        """Let `jobs` run during the block, in order. Those that have not begun by its end never do."""
        assert self.executor
        futures: list[Future[Outcome]] = []
        try:
            futures += (self.executor.submit(work, job) for job in jobs)
            yield futures
        except BrokenExecutor as error:
            raise Incomplete(
                f"A worker process died. Run again to resume, with fewer --jobs. {error}"
            ) from None
        finally:
            for future in futures:
                future.cancel()


def finish(futures: list[Future[Outcome]], description: str) -> list[Outcome]:
    """Wait for jobs under a progress bar. The first that fails raises its error at once."""
    for future in track(as_completed(futures), description, len(futures)) if futures else ():
        future.result()
    return [future.result() for future in futures]


def default_jobs() -> int:
    """One for each core, as far as the free memory goes."""
    import loky
    import psutil

    return max(1, min(loky.cpu_count(), psutil.virtual_memory().available // BYTES_A_JOB))


@contextmanager
def threads(count: int) -> Iterator[Workers]:
    """Threads, which are enough for numpy work because it releases the interpreter's lock."""
    with ThreadPoolExecutor(count) as executor:
        yield Workers(executor if count > 1 else None)


@contextmanager
def processes(count: int) -> Iterator[Workers]:
    """Processes that start with the first job, and share the cores between them."""
    with _pool(count, sharing=count) as executor:
        yield Workers(executor)


@contextmanager
def one_for_each_gpu(gpus: Sequence[str]) -> Iterator[Workers]:
    """A process for each of these CUDA devices, which sees no other. Each job goes to one that is free."""
    with ExitStack() as stack:
        turns = stack.enter_context(_TakingTurns(len(gpus)))
        for gpu in gpus:
            turns.free.put(stack.enter_context(_pool(1, sharing=len(gpus), CUDA_VISIBLE_DEVICES=gpu)))
        yield Workers(turns)


def visible_gpus() -> list[str]:
    """The CUDA devices of this process, by the names that another process can be given."""
    import torch

    count = torch.cuda.device_count()
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]


class _TakingTurns(ThreadPoolExecutor):
    """Hands each job to whichever of the executors in `free` has none."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.free: SimpleQueue[Executor] = SimpleQueue()

    def submit(self, work: Callable[..., Outcome], /, *args: Any, **kwargs: Any) -> Future[Outcome]:
        def take_turn() -> Outcome:
            executor = self.free.get()
            try:
                return executor.submit(work, *args, **kwargs).result()
            finally:
                self.free.put(executor)

        return super().submit(take_turn)


@contextmanager
def _pool(count: int, *, sharing: int, **env: str) -> Iterator[Executor]:
    """`count` processes, each with one of `sharing` equal shares of the cores."""
    import loky

    env |= dict.fromkeys(THREAD_COUNTS, str(max(1, loky.cpu_count() // sharing)))
    executor = loky.ProcessPoolExecutor(count, env=env, initializer=_follow_parent)
    try:
        yield executor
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
