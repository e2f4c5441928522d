"""`harness run` on real PortAudio in the tests' virtual room. Linux only, and in real time.

python -m benchmarks.recording faults | agreement [--busy] | memory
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
import psutil

from harness.results import read_clips
from harness.takes import load_takes

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "rig"))

import afternoon as scenes
from virtual_room import virtual_room

ENDING = [scenes.ctrl_c, scenes.kill_9, scenes.frozen_server, scenes.full_disk]
SURVIVED = [scenes.unplugged, scenes.muted, scenes.suspended]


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
        run, finished = afternoon.start(), set()
        for fault in ENDING + SURVIVED:
            finished |= run.play_past(2, "mic_16")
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
def agreement(busy: bool) -> None:
    """How many clips get the same label at 48, 44.1 and 16 kHz as with no air."""
    with session(scenes.THREE_RATES, reference=36, clean=36, triggered=28) as (_, afternoon):
        run = afternoon.start()
        with contextlib.ExitStack() as spinners:
            for _ in range(psutil.cpu_count() if busy else 0):
                spinner = spinners.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
                spinners.callback(spinner.kill)
            run.until(lambda: "mic_16 has" in run.output, patience_s=600)
        print(f"exit {run.finish()}")
        report_agreement(afternoon)
        for take in load_takes(afternoon.out / "takes"):
            print(f"{take.name}: {len(take.slots)} clips, {take.duration_s / len(take.slots):.2f} s each")


@main.command()
@click.option("--takes", default=4, help="Each is a condition of about 4 minutes.")
def memory(takes: int) -> None:
    """The resident memory of the run and all its children while eight channels record at 48 kHz."""
    recorders = {
        f"in{channel}": {"device": "interface", "channel": channel, "sample_rate": 48_000}
        for channel in range(1, 9)
    }
    with session(recorders, reference=96, clean=60, triggered=4) as (_, afternoon):
        afternoon.session["conditions"] = {f"c{number}": {"level_db": -number} for number in range(takes)}
        run = afternoon.start("--unattended")
        for number in range(1, takes + 1):
            title = run.says(rf"(take-\d+) \(c{number - 1},.*: playing (\d+):(\d+)")
            length_s = 60 * int(title[2]) + int(title[3])
            until, samples = time.monotonic() + length_s - 3, []
            while time.monotonic() < until:
                time.sleep(1)
                family = [run.process, *run.process.children(recursive=True)]
                samples.append(sum(process.memory_info().rss for process in family) / 1e6)
            print(
                f"{title[1]}, {length_s} s: {samples[5]:.0f} MB at first, {samples[-1]:.0f} MB at last, "
                f"{max(samples):.0f} MB at most, in {len(family)} processes",
                flush=True,
            )
        run.says(rf"{title[1]}: in8 has")
        print("\n".join(re.findall(r".* has \d+ of .*", run.output)))


def report_agreement(afternoon: Any) -> None:
    for recorder in scenes.THREE_RATES:
        same, total = afternoon.agreement(recorder)
        ok = sum(clip.status == "ok" for clip in read_clips(afternoon.out) if clip.recorder == recorder)
        print(f"{recorder}: {ok} captured, and {same} of {total} with the digital label")


if __name__ == "__main__":
    main()
