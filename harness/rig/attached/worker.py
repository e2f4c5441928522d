"""The only code that touches PortAudio. It runs as a script, in a process that its parent can kill.

PortAudio can hang in any call once a device or a sound server stops answering, so each stream gets a
process of its own. That process only copies bytes: it lists devices, records to stdout or plays from stdin.
It writes to stdout all the time and exits when that fails, so it never outlives its parent.
"""

import json
import os
import queue
import signal
import struct
import sys
import threading
import time
from collections import Counter
from typing import Any

HEADER = struct.Struct("<?I")  # whether the message is audio (else JSON), and its size in bytes
BLOCK_FRAMES = 2048
LATENCY_S = 0.3  # below 0.2 s, busy cores cause dropouts
BUFFER_S = 10
TIMED_CALLBACKS = 50
REPORT_EVERY_S = 0.05
ALSA_PLUGIN_CHANNELS = 32  # ALSA's `default`, `pulse` and `pipewire` claim at least this many channels
USUAL_RATE = 48_000
INVALID_SAMPLE_RATE = -9997  # PortAudio's error code


class Worker:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        self.status: dict[str, Any] = {"opened": False, "callbacks": 0, "played": 0, "glitches": 0}
        capacity = BUFFER_S * job.get("sample_rate", 0) // BLOCK_FRAMES
        self.recorded: queue.Queue[bytes] = queue.Queue(capacity)
        self.to_play: queue.Queue[bytes] = queue.Queue(capacity)
        self.primed = False
        self.fed = False

    def report(self) -> None:
        try:
            while True:
                if audio := b"".join(self.recorded.get() for _ in range(self.recorded.qsize())):
                    _send(True, audio)
                _send(False, json.dumps(self.status.copy()).encode())
                time.sleep(REPORT_EVERY_S)
        finally:
            os._exit(0)  # an orderly exit would wait for PortAudio

    def work(self) -> None:
        try:
            import sounddevice
        except OSError as error:
            self.status["error"] = (
                f"{error}. Install it: `sudo apt install libportaudio2` on Debian and Ubuntu, "
                "`sudo dnf install portaudio` on Fedora"
            )
            return
        devices = _describe(sounddevice)
        if not self.job:
            for device in devices:
                device["sample_rate"] = _own_rate(sounddevice, device)
                del device["index"]
            self.status.update(devices=devices, listed=True)
            return
        # Indices change whenever a device is plugged in or busy, so processes refer to devices by name.
        if named := [device for device in devices if self.job["device"].items() <= device.items()]:
            self._run_stream(sounddevice, named[0])
        else:
            self.status["error"] = "it is unplugged, or another program holds it"

    def _run_stream(self, sounddevice: Any, device: dict[str, Any]) -> None:
        plays = device["kind"] == "output"
        self.stream = (sounddevice.RawOutputStream if plays else sounddevice.RawInputStream)(
            device=device["index"],
            channels=self.job["channels"],
            samplerate=self.job["sample_rate"],
            dtype="float32",
            blocksize=BLOCK_FRAMES,
            latency=LATENCY_S,
            extra_settings=_without_conversion(sounddevice, device, self.job["sample_rate"]),
            callback=self._play if plays else self._record,
            finished_callback=lambda: self.status.update(error="it was unplugged, or its driver stopped"),
        )
        self.status["opened"] = True
        self.stream.start()
        if plays:
            self._feed(BLOCK_FRAMES * self.job["channels"] * 4)

    def _feed(self, block_bytes: int) -> None:
        while block := sys.stdin.buffer.read(block_bytes):
            self.to_play.put(block.ljust(block_bytes, b"\0"))
            self.primed |= self.to_play.full()
        self.primed = self.fed = True

    def _tick(self) -> tuple[int, float]:
        """Count a callback. Before Python 3.13, `time.monotonic` moves in steps of 16 ms on Windows."""
        self.status["callbacks"] += 1
        tick = self.status["tick"] = self.status["callbacks"] * BLOCK_FRAMES, time.perf_counter()
        return tick

    def _play(self, out: Any, frames: int, _time: Any, flags: Any) -> None:
        _, now = self._tick()
        if self.primed and not self.to_play.empty():
            out[:] = self.to_play.get()
            self.status.setdefault("began_at", now)
            self.status["played"] += frames
            self.status["glitches"] += flags.output_underflow
        else:
            out[:] = bytes(len(out))
            self.status["glitches"] += self.primed and not self.fed

    def _record(self, data: Any, _frames: int, _time: Any, flags: Any) -> None:
        frames, now = self._tick()
        if self.status["callbacks"] <= TIMED_CALLBACKS:
            # Callbacks come late and never early, so the earliest estimate is the best.
            began_at = now - frames / self.job["sample_rate"]
            self.status["began_at"] = min(began_at, self.status.get("began_at", began_at))
        self.status["glitches"] += flags.input_overflow or self.recorded.full()
        if not self.recorded.full():
            self.recorded.put(bytes(data))


def is_alsa_plugin(name: str, host_api: str, channels: int) -> bool:
    """Whether a device stands for a sound server or a converter, which accepts any rate and channels."""
    return host_api == "ALSA" and channels >= ALSA_PLUGIN_CHANNELS and "(hw:" not in name


def _describe(sounddevice: Any) -> list[dict[str, Any]]:
    """Every input and output. Devices with the same name are numbered, so that they can be told apart."""
    devices = [
        {
            "index": device["index"],
            "name": device["name"],
            "host_api": sounddevice.query_hostapis(device["hostapi"])["name"],
            "kind": kind,
            "channels": device[f"max_{kind}_channels"],
            "sample_rate": round(device["default_samplerate"]),
            "duplex": bool(device["max_input_channels"] and device["max_output_channels"]),
        }
        for device in sounddevice.query_devices()
        for kind in ("output", "input")
        if device[f"max_{kind}_channels"]
    ]
    identities = [(device["name"], device["host_api"], device["kind"]) for device in devices]
    seen: Counter[tuple[str, ...]] = Counter()
    for device, identity in zip(devices, identities, strict=True):
        seen[identity] += 1
        if identities.count(identity) > 1:
            device["name"] += f" #{seen[identity]}"
    return devices


def _own_rate(sounddevice: Any, device: dict[str, Any]) -> int:
    """Under ALSA, PortAudio reports 44.1 kHz for any device that accepts it. 48 kHz keeps more ultrasound."""
    if (device["host_api"], device["sample_rate"]) != ("ALSA", 44_100):
        return device["sample_rate"]
    # A plugin is not asked. That would start a stream, for which a sound server takes its card for 5 s.
    if not is_alsa_plugin(device["name"], device["host_api"], device["channels"]):
        try:
            check = getattr(sounddevice, f"check_{device['kind']}_settings")
            check(device["index"], min(device["channels"], 2), samplerate=USUAL_RATE)
        except sounddevice.PortAudioError:
            return device["sample_rate"]
    return USUAL_RATE


def _without_conversion(sounddevice: Any, device: dict[str, Any], sample_rate: int) -> Any:
    """Settings with which Core Audio switches the device to `sample_rate` or fails. By default it resamples.

    PortAudio reads the second flag only when the first is set.
    """
    if device["host_api"] != "Core Audio" or sample_rate == device["sample_rate"]:
        return None
    return sounddevice.CoreAudioSettings(change_device_parameters=True, fail_if_conversion_required=True)


def _explain(error: Exception, job: dict[str, Any]) -> str:
    if INVALID_SAMPLE_RATE in error.args:
        return (
            f"it refuses to run at {job['sample_rate']} Hz. Remove `sample_rate`, "
            "or give the device that rate in the system's sound settings"
        )
    return f"it is unplugged or busy, or refuses these settings ({error})"


def _send(is_audio: bool, payload: bytes) -> None:
    sys.stdout.buffer.write(HEADER.pack(is_audio, len(payload)) + payload)
    sys.stdout.buffer.flush()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which stops its workers
    # A driver that prints must not write into the messages.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker(json.loads(sys.argv[1]))
    reporter = threading.Thread(target=worker.report)
    reporter.start()
    try:
        worker.work()
    except Exception as error:
        worker.status["error"] = _explain(error, worker.job)
    reporter.join()


if __name__ == "__main__":
    main()
