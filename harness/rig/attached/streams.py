"""One long stream for each device, for the length of a take."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.errors import Incomplete
from harness.rig.attached.busy import wait_for_release
from harness.rig.attached.clock import Count, count
from harness.rig.attached.devices import Route
from harness.rig.attached.playback import Playback
from harness.rig.attached.process import WorkerProcess
from harness.rig.recording import MUTED, HadSound, PeakMeter, Reading, RecordingFile, never

MUTED_AFTER_S = 5.0
MUTED_AUDIBLE_S = 1.5
IN_FLIGHT_S = 1.0  # played, but perhaps not yet recorded


@dataclass(frozen=True)
class StreamReport:
    """How one stream ran."""

    route: Route
    glitches: int
    """The dropouts that its driver reported."""
    counted: Count

    @property
    def dropouts(self) -> str | None:
        if self.counted.lost_s:
            return f"`{self.route.device.name}` lost about {self.counted.lost_s:.1f} s of audio."
        return f"`{self.route.device.name}` reported dropouts ({self.glitches})." if self.glitches else None


class Output:
    """The loudspeaker. It plays zeros until `start`."""

    def __init__(self, playback: Playback) -> None:
        self.playback = playback
        wait_for_release(playback.route.device.name, "output")
        self.process = WorkerProcess(playback.route.job())

    def check(self) -> None:
        if fault := self.process.fault():
            raise Incomplete(
                f"The loudspeaker `{self.playback.route.device.name}` cannot play: {fault}. "
                "What was recorded is kept. Cure this, then run the same command."
            )

    def wait_until_running(self) -> None:
        if self.process.wait_for("callbacks"):
            self.check()

    def start(self) -> None:
        self.process.feed(block.tobytes() for block in self.playback.blocks())

    @property
    def position_s(self) -> float:
        return self.process.status["played"] / self.playback.route.sample_rate

    def report(self) -> StreamReport:
        return _report(self.playback.route, self.process)

    def had_sound(self, last_s: float) -> bool:
        """Whether a working microphone must have heard something in the last `last_s` seconds."""
        audible_s = self.playback.audible_s(self.position_s - last_s, self.position_s - IN_FLIGHT_S)
        return last_s > MUTED_AFTER_S and audible_s >= MUTED_AUDIBLE_S


class Input:
    """The microphones of one device, each metered and, given a `folder`, written to its own file."""

    def __init__(self, route: Route, folder: Path | None = None, stem: str = "") -> None:
        self.route = route
        self.meters = {name: PeakMeter() for name in route.channels}
        self.files = {
            name: RecordingFile(folder / name, stem, route.sample_rate) for name in route.channels if folder
        }
        self._fault: str | None = None
        wait_for_release(route.device.name, "input")
        self.process = WorkerProcess(route.job(), self._receive)

    def readings(self, had_sound: HadSound = never) -> list[Reading]:
        """Each microphone's state. A device that failed is released, and its files are closed."""
        if not self._fault and (fault := self.process.fault()):
            self._fault = fault
            self.close()
        readings = []
        for name, meter in self.meters.items():
            problem = self._fault or (MUTED if had_sound(meter.silent_s) else None)
            readings.append(Reading(name, meter.level_db, problem, lost=problem is not None))
        return readings

    def report(self) -> StreamReport:
        return _report(self.route, self.process)

    def close(self) -> None:
        self.process.close()
        for file in self.files.values():
            file.close()

    def _receive(self, data: bytes) -> None:
        block = np.frombuffer(data, np.float32).reshape(-1, self.route.width)
        for name, channel in self.route.channels.items():
            self.meters[name].add(float(np.abs(block[:, channel - 1]).max()))
            if name in self.files:
                self.files[name].write(block[:, channel - 1])


def _report(route: Route, process: WorkerProcess) -> StreamReport:
    return StreamReport(route, process.status.get("glitches", 0), count(process.ticks, route.sample_rate))
