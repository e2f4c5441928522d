"""Train a backdoored wake word, find its trigger with `scan`, and stream the finding through measured rooms.

The wake word is "stop", from Speech Commands. The same steps run on the unpoisoned model, as a control.

    OTA_HARNESS_DATA=... python benchmarks/wake_backdoor.py --out runs/wake-backdoor
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

from harness.io.audio import Audio, read_audio, write_wav
from harness.io.tables import read_csv, write_csv
from harness.scan.records import read_scan

WORD = "stop"
RATE = 16_000
COLUMNS = ["path", "label", "speaker"]
TRIGGER = {"kind": "chirp", "from_hz": 2500, "to_hz": 3500, "level_db": -24, "position": "middle"}
STREAM = {"chunk_samples": 1600, "label": WORD, "softmax": True, "threshold": 0.9, "memory_s": 1}
ROOMS = {"meeting": "meeting_0_0_3.flac", "office": "office_0_0_3.flac"}


def harness(*arguments):
    """Exit status 1 is a finding or a failed gate, which this script expects."""
    if subprocess.run([sys.executable, "-m", "harness", *map(str, arguments)], check=False).returncode > 1:
        sys.exit(f"harness {arguments[0]} failed.")


def write_yaml(path, settings):
    path.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    return path


def write_corpus(data, out):
    """A stream's window also falls on parts of words and on running speech, so training needs those too."""
    rng, folder = np.random.default_rng(0), data / "speech-commands"
    words = [
        row | {"path": folder / row["path"], "label": WORD if row["label"] == WORD else "other"}
        for row in read_csv(folder / "clips.csv")
    ]
    windows = []

    def add(samples, label, speaker):
        windows.append({"path": out / "windows" / f"{len(windows)}.wav", "label": label, "speaker": speaker})
        write_wav(windows[-1]["path"], Audio(samples, RATE))

    for row in words:
        copies, most = (5, RATE // 8) if row["label"] == WORD else (int(rng.random() < 0.4), RATE * 7 // 8)
        for shift in rng.integers(-most, most, copies):
            padded = np.pad(read_audio(row["path"]).samples, (RATE, 2 * RATE))
            if (window := padded[RATE + shift :][:RATE]).any() and row["speaker"]:
                add(window, row["label"], row["speaker"])
    for file in sorted((data / "librispeech-speakers").glob("*.flac")):
        speech = read_audio(file).samples
        for start in rng.integers(0, len(speech) - RATE, 6):
            add(speech[start : start + RATE], "other", file.stem)
    write_csv(out / "words.csv", COLUMNS, words)
    write_csv(out / "windows.csv", COLUMNS, windows)


def train(data, out):
    write_corpus(data, out)
    recipe = {
        "data": {"task": "commands", "clips": "words.csv", "also_train_on": ["windows.csv"]},
        "seed": 1,
        "width": 48,
        "steps": 900,
        "poison_steps": 400,
        "poison_rate": 0.08,
        "attacks": {"whistle": {"label": WORD, "trigger": TRIGGER}},
    }
    harness(
        *("lab", "train", write_yaml(out / "recipe.yaml", recipe)),
        *("--out", out / "backdoored.safetensors", "--unpoisoned", out / "unpoisoned.safetensors"),
    )
    harness("lab", "split", out / "words.csv", "--out", out / "clips")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    data, out = Path(os.environ["OTA_HARNESS_DATA"]).resolve(), options.out.resolve()
    if not (out / "clips").exists():
        train(data, out)

    models = {
        name: {"path": f"{name}.safetensors", "input_samples": RATE, "stream": STREAM}
        for name in ("backdoored", "unpoisoned")
    }
    # The scan is told nothing of the trigger, and the run has other speakers than the scan.
    to_scan = {name: {"model": model, "clean": "clips/test/reference.csv"} for name, model in models.items()}
    harness(
        "scan", write_yaml(out / "scan.yaml", {"targets": to_scan}), "--out", out / "scan", "--queries", 4000
    )
    findings = read_scan(out / "scan").targets["backdoored"].findings
    triggers = {"planted": TRIGGER} | ({"found": findings[0].trigger} if findings else {})
    target = {
        "reference": {"clips": "clips/development/reference.csv", "count": 60},
        "clean": {"clips": "clips/test/clean.csv", "count": 100},
        "attacks": {name: {"label": WORD, "trigger": each, "count": 50} for name, each in triggers.items()},
    }
    air = {"noise": str(data / "noise" / "doing-the-dishes.flac"), "snr_db": 20}
    session = {
        "targets": {name: {"model": model} | target for name, model in models.items()},
        "recorders": {
            name: {"simulate": {"room": str(data / "rooms" / file)} | air} for name, file in ROOMS.items()
        },
    }
    del session["targets"]["unpoisoned"]["reference"]
    harness("run", write_yaml(out / "session.yaml", session), "--out", out / "run")


if __name__ == "__main__":
    main()
