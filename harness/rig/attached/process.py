"""The parent's side of one PortAudio worker: reading its messages, watching it and stopping it."""

import json
import math
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Any, cast

from harness.rig.attached import worker
from harness.rig.attached.clock import Tick

POLL_S = 0.02
START_S = 30.0  # for Python itself to start, however busy the machine is
OPEN_S = 6.0  # for PortAudio to list its devices and open one
STALL_S = 4.0  # between two callbacks of an open stream


class WorkerProcess:
    """Runs one job of `worker.py`. `receive` gets each block of recorded bytes, on another thread."""

    def __init__(self, job: dict[str, Any], receive: Callable[[bytes], None] = lambda _: None) -> None:
        self.status: dict[str, Any] = {}
        self.ticks: list[Tick] = []
        self._receive = receive
        self._failure: Exception | None = None
        self._deadline = time.monotonic() + START_S
        # Run it by path, so that the child imports nothing of this package and stays small.
        self._process = subprocess.Popen(
            [sys.executable, "-P", worker.__file__, json.dumps(job)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._threads: list[threading.Thread] = []
        self._in_background(self._read)

    def fault(self) -> str | None:
        """Why the device has failed, or None. A failure in this process, such as a full disk, is raised."""
        if self._failure:
            raise self._failure
        if "error" in self.status:
            return self.status["error"]
        if self._process.poll() is not None:
            return f"its audio process ended with status {self._process.returncode}"
        if time.monotonic() > self._deadline:
            return "it does not answer: it is unplugged or suspended, or the sound server is frozen"
        return None

    def wait_for(self, key: str, meanwhile: Callable[[], object] = lambda: None) -> str | None:
        """Wait until the worker reports `key`, or return the fault that came first."""
        while not self.status.get(key):
            if fault := self.fault():
                return fault
            meanwhile()
            time.sleep(POLL_S)
        return None

    def feed(self, blocks: Iterable[bytes]) -> None:
        """Send `blocks` to be played, as fast as the worker takes them."""
        self._in_background(lambda: self._write(blocks))

    def close(self) -> None:
        """Kill the worker, and pass on all that it had sent."""
        self._process.kill()
        self._process.wait()
        for thread in self._threads:
            thread.join()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                cast(IO[bytes], pipe).close()

    def _in_background(self, task: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                task()
            except Exception as error:
                self._failure = error

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()

    def _write(self, blocks: Iterable[bytes]) -> None:
        pipe = cast(IO[bytes], self._process.stdin)
        for block in blocks:
            try:
                pipe.write(block)
            except OSError:
                return  # the worker is gone, which `fault` reports
        with suppress(OSError):
            pipe.close()

    def _read(self) -> None:
        pipe = cast(IO[bytes], self._process.stdout)
        while len(header := pipe.read(worker.HEADER.size)) == worker.HEADER.size:
            is_audio, size = worker.HEADER.unpack(header)
            if len(payload := pipe.read(size)) < size:
                return
            if is_audio:
                self._deadline = math.inf  # a slow disk is no fault of the device
                self._receive(payload)
                self._deadline = time.monotonic() + STALL_S
            else:
                self._update(json.loads(payload))

    def _update(self, status: dict[str, Any]) -> None:
        if any(status[key] != self.status.get(key) for key in ("opened", "callbacks")):
            self._deadline = time.monotonic() + (STALL_S if status["opened"] else OPEN_S)
        if status.get("tick") != self.status.get("tick"):
            self.ticks.append(status["tick"])
        self.status = status
