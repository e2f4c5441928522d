"""One long stream for each device, for the length of a take."""

from pathlib import Path

import numpy as np

from harness.errors import Incomplete
from harness.rig.attached.devices import Route
from harness.rig.attached.playback import Playback
from harness.rig.attached.process import WorkerProcess
from harness.rig.recording import MUTED, HadSound, PeakMeter, Reading, RecordingFile, never

MUTED_AFTER_S = 5.0
MUTED_AUDIBLE_S = 1.5
IN_FLIGHT_S = 1.0  # played, but perhaps not yet recorded


class Output:
    """The loudspeaker. It plays zeros until `start`."""

    def __init__(self, playback: Playback) -> None:
        self.playback = playback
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
