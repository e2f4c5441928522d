"""Time and peak memory for one three-hour recording of 18 takes, in a run of 100 takes.

Run with OTA_HARNESS_DATA set, on Linux or macOS: python benchmarks/alignment_long.py FOLDER
FOLDER keeps the takes and the recording, about 2 GB, so a second run only measures.
"""

import json
import resource
import sys
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np
import soundfile
from alignment_trials import print_table, rooms, speech_takes

from harness.align import align, cut
from harness.io.audio import decode
from harness.io.storage import write_text
from harness.rig.simulated import SimulateSpec, simulate
from harness.takes import load_takes

SAMPLE_RATE = 48000


def prepare(folder: Path) -> None:
    starts_s = {}
    with soundfile.SoundFile(folder / "recording.wav", "w", SAMPLE_RATE, 1, "PCM_16") as recording:
        for seed, room in enumerate(rooms(development=False)[:18]):
            (take,) = speech_takes(folder / "takes", 355, seed)
            spec = SimulateSpec(room=room, snr_db=15, drift_ppm=120, latency_s=8, sample_rate=SAMPLE_RATE)
            truth = simulate(take.playback, spec, seed, folder / "part.wav")
            for slot in take.slots:
                start_s = recording.tell() / SAMPLE_RATE + truth.recording_time(slot.start_s)
                starts_s[f"{take.name}/{slot.clip_id}"] = start_s
            for block in soundfile.blocks(folder / "part.wav", 1 << 20, dtype="float32"):
                recording.write(block)
    for seed in range(18, 100):
        speech_takes(folder / "takes", 2, seed)
    write_text(folder / "truth.json", json.dumps(starts_s))


def measure(folder: Path) -> dict[str, object]:
    recording, takes = folder / "recording.wav", load_takes(folder / "takes")
    times_s = [time.perf_counter()]
    deque(decode(recording), 0)
    times_s.append(time.perf_counter())
    alignment = align(recording, takes)
    times_s.append(time.perf_counter())
    deque(cut(recording, alignment, takes), 0)
    decode_s, align_s, cut_s = np.diff([*times_s, time.perf_counter()]).tolist()

    starts_s = json.loads((folder / "truth.json").read_text())
    ok = [placement for placement in alignment.placements if placement.status == "ok"]
    errors_s = [abs(p.start_s - starts_s[f"{p.take}/{p.clip_id}"]) for p in ok]
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return {
        "hours": round(alignment.duration_s / 3600, 2),
        "ok": f"{len(ok)} of {len(starts_s)}",
        "p95_ms": round(1000 * float(np.percentile(errors_s, 95)), 2),
        "decode_s": round(decode_s, 1),
        "align_s, with decoding": round(align_s, 1),
        "times real time": round(alignment.duration_s / align_s),
        "cut_s": round(cut_s, 1),
        "peak_mb": round(peak_bytes / 1e6),
    }


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    if not (folder / "truth.json").exists():
        folder.mkdir(parents=True)
        # In another process, so that the peak memory is the aligner's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(prepare, folder).result()
    print_table([measure(folder)])


if __name__ == "__main__":
    main()
