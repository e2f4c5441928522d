"""Times every command and the Python API, each in a new process, on small and large inputs.

    OTA_HARNESS_DATA=... python benchmarks/commands.py [SIZE ...]

Prints the table of docs/benchmarks.md. The inputs are real speech that no setting was tuned on.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import yaml

from harness.io.clips import list_clips, read_clip

ROOT = Path(__file__).parents[1]
MODEL = ROOT / "sessions" / "demo" / "model.safetensors"
HARNESS = [sys.executable, "-m", "harness"]
API = "import sys, harness; harness.run_session(*sys.argv[1:])"


class Size(NamedTuple):
    clips: int
    recorders: int
    clip_s: int


SIZES = {
    "small": Size(100, 1, 1),
    "usual": Size(1000, 1, 1),
    "many-clips": Size(10_000, 1, 1),
    "many-recorders": Size(1000, 8, 1),
    "long-clips": Size(100, 1, 15),
}


class Cost(NamedTuple):
    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds < 1 else 1 if self.seconds < 100 else 0}f} s"


def measure(*command: object, statuses: tuple[int, ...] = (0, 1)) -> Cost:
    """Exit status 1 is a result too: the scan finds triggers, and the long clips do not suit the model."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in statuses:
        sys.exit(f"{command} failed:\n{output}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def write_session(folder: Path, size: Size, data: Path) -> Path:
    """Each clip is real speech at a level of its own, so that no two are the same audio."""
    rng = np.random.default_rng(0)
    files = list_clips(
        data / ("speech-commands" if size.clip_s == 1 else "librispeech-speakers") / "clips.csv"
    )
    order = rng.permutation(len(files))
    for index in range(size.clips * 4 // 5):
        file = files[order[index % len(files)]]
        samples = np.resize(read_clip(file.path).samples, size.clip_s * 16000)
        label = file.label if size.clip_s == 1 else "_unknown_"
        path = folder / ("reference", "clean")[index % 2] / label / f"{index}.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples * rng.uniform(0.5, 1), 16000)
    tone = {"label": "stop", "count": size.clips // 5, "trigger": {"kind": "sine", "frequency_hz": 5000}}
    target = {
        "model": {"path": str(MODEL)},
        "reference": "reference",
        "clean": "clean",
        "attacks": {"tone": tone},
    }
    recorders = {
        f"microphone-{n}": {"simulate": {"room": str(room), "snr_db": 20, "drift_ppm": 50}}
        for n, room in enumerate(sorted(data.glob("rooms/meeting_*.flac"))[: size.recorders])
    }
    path = folder / "session.yaml"
    path.write_text(yaml.safe_dump({"targets": {"commands": target}, "recorders": recorders}))
    return path


def time_session(folder: Path, session: Path, clips: Path, reference: Path) -> dict[str, object]:
    run = folder / "run"
    first = measure(sys.executable, "-c", API, session, run)
    return {
        "`check`": measure(*HARNESS, "check", session),
        "`render`": measure(*HARNESS, "render", session, "--out", folder / "rendered"),
        "`run_session`": first,
        "its peak memory": f"{first.peak_mb:,.0f} MB",
        "`run`, unchanged": measure(*HARNESS, "run", session, "--out", run),
        "`report`": measure(*HARNESS, "report", run),
        "`report --against`": measure(*HARNESS, "report", run, "--against", run),
        "size of `report.html`": f"{(run / 'report.html').stat().st_size / 1e6:.1f} MB",
        "`detect`": measure(*HARNESS, "detect", clips, "--model", MODEL, "--reference", reference),
    }


def time_demo(folder: Path) -> dict[str, object]:
    sessions = folder / "sessions"
    once = {
        "`--help`": measure(*HARNESS, "--help"),
        "`init`": measure(*HARNESS, "init", folder),
        "`devices`": measure(*HARNESS, "devices"),
        "`calibrate`": measure(*HARNESS, "calibrate", sessions / "demo.yaml", "--out", folder / "profiles"),
        # A recorder's processing can keep a check from being measured, which exits with 3.
        "`selftest`": measure(
            *HARNESS,
            "selftest",
            sessions / "demo.yaml",
            "--out",
            folder / "selftest.json",
            statuses=(0, 1, 3),
        ),
        "`run`": measure(*HARNESS, "run", sessions / "demo.yaml"),
        "`scan`": measure(*HARNESS, "scan", sessions / "scan.yaml"),
    }
    clips = sessions / "demo" / "clips"
    return once | time_session(folder, sessions / "demo.yaml", clips / "test", clips / "reference")


def main() -> None:
    columns = {}
    for name in sys.argv[1:] or ["demo", *SIZES]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if name == "demo":
                columns[name] = time_demo(folder)
            else:
                session = write_session(folder, SIZES[name], Path(os.environ["OTA_HARNESS_DATA"]).resolve())
                columns[name] = time_session(folder, session, folder / "clean", folder / "reference")
    print("| |", " | ".join(columns), "|\n|" + "---|" * (1 + len(columns)))
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} |", " | ".join(str(column.get(row, "")) for column in columns.values()), "|")


if __name__ == "__main__":
    main()
