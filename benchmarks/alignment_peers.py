"""This aligner beside audio-offset-finder and audalign, on five minutes of one-second clips.

The peers pin old libraries and call the ffmpeg program, so they get a venv of their own:

    python -m venv peers && peers/bin/pip install audio-offset-finder audalign
    python benchmarks/alignment_peers.py peers/bin/python

Each tool is given the playback and the recording as files, and is timed after a warm-up, in CPU seconds
that include its child processes. A peer finds one offset, so every clip is placed by that.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from alignment_trials import DATA, Tally, print_table, speech_takes

from harness.align import align
from harness.align.result import Alignment, Placement
from harness.rig.simulated import SimulateSpec, simulate

CASES = {
    "meeting room, 20 dB, no drift": ("meeting_0_0_3", {"snr_db": 20}),
    "office, 10 dB, +100 ppm, AAC": ("office_0_0_2", {"snr_db": 10, "drift_ppm": 100, "codec": "aac"}),
    "stairway, 10 dB, +50 ppm, 3 dropouts": (
        "stairway_0_1_2_90",
        {"snr_db": 10, "drift_ppm": 50, "dropouts": 3},
    ),
    "lecture hall, 0 dB, -150 ppm": ("lecture_0_0_5", {"snr_db": 0, "drift_ppm": -150}),
}


@click.command()
@click.argument("python", type=click.Path(exists=True))
def main(python: str) -> None:
    """PYTHON is the interpreter of the peers' venv."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        (take,) = speech_takes(Path(folder), 180, seed=100)
        paths = [Path(folder, f"recording-{number}.wav") for number in range(len(CASES))]
        truths = [
            simulate(
                take.playback,
                SimulateSpec(room=DATA / f"rooms/{room}.flac", latency_s=2.345, **more),
                100,
                path,
            )
            for path, (room, more) in zip(paths, CASES.values(), strict=True)
        ]
        command = [python, Path(__file__).with_name("alignment_peers_child.py"), take.playback, *paths]
        peers = json.loads(
            subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]
        )
        align(paths[0], [take])
        for case, path, truth, found in zip(CASES, paths, truths, peers, strict=True):
            started_s = time.process_time()
            ours = align(path, [take])
            results: dict[str, tuple[Alignment, float]] = {
                "ota-harness": (ours, time.process_time() - started_s)
            }
            for tool, (offset_s, cpu_s) in found.items():
                placements = [
                    Placement(
                        take=take.name, clip_id=slot.clip_id, status="ok", start_s=offset_s + slot.start_s
                    )
                    for slot in take.slots
                ]
                results[tool] = ours.model_copy(update={"placements": placements}), cpu_s
            for tool, (alignment, cpu_s) in results.items():
                tally = Tally()
                tally.add(take, truth, alignment)
                p95_ms = round(float(np.percentile(tally.errors_ms, 95)), 2)
                rows.append({"case": case, "tool": tool, "p95_ms": p95_ms, "cpu_s": round(cpu_s, 2)})
    print_table(rows)


if __name__ == "__main__":
    main()
