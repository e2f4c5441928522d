"""What an exported detector costs for each clip, and how it does on devices that it was not fitted on.

    python -m benchmarks.guard RUN MODEL

RUN is a finished run with one condition and one detector, and MODEL is the file of its first target's model.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from harness.io.audio import read_wav
from harness.lab.victim import load
from harness.results import read_clips, read_results
from step import Detector

TIMED_CLIPS = 200


def latencies_ms(call, clips):
    call(clips[0])
    times = []
    for clip in clips:
        start = time.perf_counter()
        call(clip)
        times.append(1000 * (time.perf_counter() - start))
    return " | ".join(f"{ms:.1f} ms" for ms in np.percentile(times, [50, 95]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    run, model, rows = arguments.run, load(arguments.model), read_results(arguments.run).rows
    rows = [row for row in rows if row.target == rows[0].target]
    detectors = {row.recorder: Detector.load(run / row.detector_file, model) for row in rows}
    clips = {(recorder, kind): [] for recorder in detectors for kind in ("clean", "successful")}
    for line in read_clips(run):
        if line.target == rows[0].target and line.capture and (line.role == "clean" or line.success):
            samples = read_wav(run / line.capture).resampled(model.sample_rate).samples
            clips[line.recorder, "successful" if line.success else "clean"].append(torch.from_numpy(samples))

    print("| One clip at a time | Median | 95th percentile |\n|---|--:|--:|")
    last = rows[-1].recorder
    clean, attacks = clips[last, "clean"][:TIMED_CLIPS], clips[last, "successful"][:TIMED_CLIPS]
    print(f"| The model alone | {latencies_ms(lambda clip: model(clip[None]), clean)} |")
    for name, some in (("a clean clip", clean), ("an attack", attacks)):
        times = latencies_ms(lambda clip: detectors[last].detect([clip]), some)
        print(f"| With the detector, {name} | {times} |")

    print(f"\n| Fitted on | {' | '.join(detectors)} |\n|---|{'--:|' * len(detectors)}")
    for name, detector in detectors.items():
        rates = [
            [detector.detect(clips[other, kind]).flagged.mean() for kind in ("successful", "clean")]
            for other in detectors
        ]
        print(f"| {name} | {' | '.join(f'{caught:.0%}, {alarms:.1%}' for caught, alarms in rates)} |")


if __name__ == "__main__":
    main()
