"""`harness run` on real PortAudio in the tests' virtual room. Linux only, and in real time.

python -m benchmarks.recording faults | agreement | memory | selftest
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil

from harness.io.audio import Audio, write_wav

# By path, since some libraries install a package named `tests`.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "rig"))

import afternoon as scenes
from virtual_room import virtual_room

ENDING = [scenes.ctrl_c, scenes.kill_9, scenes.frozen_server, scenes.full_disk]
SURVIVED = [scenes.unplugged, scenes.muted, scenes.suspended]
SELFTEST_RIGS = {
    "good": ("speaker", "mic_48", None),
    "resampled": ("speaker", "mic_16", None),
    "gain-control": ("speaker", "processed", "gain_control"),
    "noise-suppression": ("speaker", "processed", "noise_suppression"),
    "echo-cancellation": ("call", "processed", "echo_cancellation"),
}
"""The loudspeaker, the microphone, and the processing that is switched on."""


@contextlib.contextmanager
def session(recorders: dict[str, Any], **counts: int) -> Iterator[tuple[Any, Any]]:
    with virtual_room() as room, tempfile.TemporaryDirectory() as folder:
        os.environ.update(room.environment)
        with scenes.Afternoon(Path(folder), recorders, **counts) as afternoon:
            yield room, afternoon


@click.group()
def main() -> None:
    pass


@main.command()
def faults() -> None:
    """How long each fault takes to be reported, and whether the next run replays a finished clip."""
    with session(scenes.THREE_RATES, clean=8, triggered=8) as (room, afternoon):
        afternoon.session["loudspeaker"]["sound_check"] = False
        run, finished = afternoon.start(), set()
        for fault in SURVIVED + ENDING:
            finished |= run.play_past(1, "mic_16")
            began = time.monotonic()
            with fault(room, run):
                if fault in SURVIVED:
                    outcome = run.says(r"`\w+` is down: .*")[0]
                else:
                    outcome = f"exit {run.finish()}, with no process left"
                seconds = time.monotonic() - began
                if fault in SURVIVED:
                    with scenes.ctrl_c(room, run):
                        run.finish()
            run = afternoon.start()
            replayed = finished & {slot.clip_id for slot in run.take().slots}
            print(
                f"{fault.__name__}: {seconds:.1f} s, {len(replayed)} of {len(finished)} replayed; {outcome}"
            )
        began = time.monotonic()
        print(f"second run: exit {afternoon.start().finish()} after {time.monotonic() - began:.1f} s")
        print(f"last run: exit {run.finish()}")
        report_agreement(afternoon)


@main.command()
@click.option("--busy", is_flag=True, help="Keep every core spinning, at the run's own priority.")
@click.option("--seed", default=0, help="Draws other clips.")
@click.option(
    "--speech", type=click.Path(exists=True, resolve_path=True), help="Clips to use, not the demo's."
)
def agreement(busy: bool, seed: int, speech: str | None) -> None:
    """How many clips get the same label at 48, 44.1 and 16 kHz as with no air, and their time in the room."""
    with session(scenes.THREE_RATES, clean=50, triggered=20) as (_, afternoon):
        afternoon.session |= {
            "seed": seed,
            "detectors": {"step": {"false_alarm_rate": 0.2, "max_queries": 2}},
        }
        if speech:
            afternoon.target["reference"]["clips"] = afternoon.target["clean"]["clips"] = speech
        run = afternoon.start()
        run.says("Sound check")
        with contextlib.ExitStack() as spinners:
            for _ in range(psutil.cpu_count() if busy else 0):
                spinner = spinners.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
                spinners.callback(spinner.kill)
            began, take = time.monotonic(), run.take()
            run.says("mic_16 has")
            beside_s = time.monotonic() - began - take.duration_s
        print(f"exit {run.finish()}", *re.findall(r".* has \d+ of .*", run.output), sep="\n")
        report_agreement(afternoon)
        slots = take.slots
    print(f"{(slots[-1].start_s - slots[0].start_s) / (len(slots) - 1):.3f} s from one clip to the next")
    print(f"{take.duration_s / len(slots):.3f} s of playback for each of {len(slots)} clips")
    print(f"{beside_s:.1f} s more for the sound check, opening the devices and aligning")


@main.command()
@click.option("--takes", default=3, help="Each is a condition.")
@click.option("--clips", default=24, type=click.IntRange(12, 154), help="In each take.")
def memory(takes: int, clips: int) -> None:
    """The resident memory of the run and all its children while eight channels record at 48 kHz."""
    recorders = {
        f"in{channel}": {"device": "interface", "channel": channel, "sample_rate": 48_000}
        for channel in range(1, 9)
    }
    clean = min(clips - 11, 45)
    with session(recorders, reference=clips - clean - 1, clean=clean, triggered=1) as (_, afternoon):
        afternoon.session["conditions"] = {f"c{number}": {"level_db": -number} for number in range(takes)}
        run = afternoon.start()
        for number in range(takes):
            name = run.says(rf"(take-\d+) \(c{number},.*: playing")[1]
            samples = resident_mb(run, until=f"{name}: in8 has")
            tenths = np.array_split(samples, 10)
            print(
                f"{name}: {np.median(tenths[1]):.0f} MB early, {np.median(tenths[7]):.0f} MB late, "
                f"{max(samples):.0f} MB at most, aligning included"
            )
        print(*re.findall(r".*in8 has \d+ of .*", run.output), sep="\n")


@main.command()
@click.argument("rigs", nargs=-1, type=click.Choice(list(SELFTEST_RIGS)))
def selftest(rigs: tuple[str, ...]) -> None:
    """What `harness selftest` says of a sound server's resampling, and of WebRTC's processing."""
    for name in rigs or SELFTEST_RIGS:
        loudspeaker, microphone, processing = SELFTEST_RIGS[name]
        with session({"mic": {"device": microphone}}) as (room, afternoon):
            afternoon.session["loudspeaker"]["device"] = loudspeaker
            if processing:
                room.add_processing(**{processing: True})
            hiss = np.random.default_rng(0).normal(0, 1e-3, 90 * 48_000).astype(np.float32)
            write_wav(afternoon.folder / "hiss.wav", Audio(hiss, 48_000))
            options = ["--seconds", "50", "--out", afternoon.folder / "selftest.json"]
            print(f"\n== {name}", flush=True)
            with room.playing(afternoon.folder / "hiss.wav"):
                command = [sys.executable, "-m", "harness", "selftest", afternoon.write(), *options]
                print(f"exit {subprocess.run(command, check=False).returncode}")


def resident_mb(run: Any, until: str) -> list[float]:
    samples = []

    def sample() -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            samples.append(run.resident_mb())
        return until in run.output

    run.until(sample, patience_s=900)
    return samples


def report_agreement(afternoon: Any) -> None:
    for recorder in scenes.THREE_RATES:
        same, total = afternoon.agreement(recorder)
        print(f"{recorder}: {same} of {total} clean and triggered clips have the digital label")


if __name__ == "__main__":
    main()
