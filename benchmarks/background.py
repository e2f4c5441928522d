"""Peak memory and processor time of `harness run` on one hour of background and on ten.

Run on Linux or macOS: python benchmarks/background.py [--openwakeword alexa_v0.1.onnx]
The background is one 16 kHz WAV file, of up to 1.2 GB, in which the demo's clips repeat. The run's time is
that of the whole command, from its start to its report. The bare model gets the same audio from memory.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import soundfile
import yaml

RATE, CHUNK = 16_000, 160
DEMO = Path(__file__).resolve().parents[1] / "sessions" / "demo"


class Recurrent:
    """An untrained network of about 40,000 weights that takes a step every 10 ms, as small wake words do."""

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self.bands, self.weights = rng.random((40, 257), "f4"), rng.normal(0, 0.05, (160, 200)).astype("f4")
        self.window = np.hanning(3 * CHUNK).astype("f4")

    def reset(self) -> None:
        self.latest, self.state = np.zeros(3 * CHUNK, "f4"), np.zeros(160, "f4")

    def __call__(self, chunk: np.ndarray) -> float:
        self.latest = np.concatenate([self.latest[CHUNK:], chunk])
        levels = np.log1p(self.bands @ np.abs(np.fft.rfft(self.latest * self.window, 512)))
        self.state = np.tanh(self.weights @ np.concatenate([levels, self.state]))
        return float(levels.mean() / 6 + self.state[0] / 100)


def bare_s(model: dict, minute: np.ndarray, minutes: int) -> float:
    if "python" in model:
        listener = Recurrent()
        listener.reset()
        began = time.process_time()
        for _ in range(minutes):
            for chunk in minute.reshape(-1, CHUNK):
                listener(chunk)
    else:
        from harness.io.audio import Audio
        from harness.models import ModelSpec, open_model

        opened = open_model(ModelSpec(**model))
        began = time.process_time()
        opened.listen([Audio(minute, RATE)] * minutes)
    return time.process_time() - began


def run(folder: Path, model: dict, minute: np.ndarray, minutes: int) -> tuple[float, float]:
    """The processor time in seconds, and the peak memory in MB."""
    with soundfile.SoundFile(folder / "background.wav", "w", RATE, 1, "PCM_16") as file:
        for _ in range(minutes):
            file.write(minute)
    target = {
        "model": model,
        "clean": {"clips": str(DEMO / "alexa"), "count": 8},
        "background": "background.wav",
    }
    (folder / "session.yaml").write_text(yaml.safe_dump({"targets": {"wake": target}}))
    command = [
        sys.executable,
        "-m",
        "harness",
        "run",
        folder / "session.yaml",
        "--out",
        folder / str(minutes),
    ]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    # The untrained network cannot tell the clips apart, for which a finished run exits 1.
    if os.waitstatus_to_exitcode(status) > 1:
        sys.exit("The run did not finish.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


@click.command()
@click.option("--openwakeword", type=click.Path(exists=True, resolve_path=True), help="Its alexa model.")
@click.option("--hours", multiple=True, default=[1.0, 10.0])
def main(openwakeword: str | None, hours: list[float]) -> None:
    stream = {"chunk_samples": 1280 if openwakeword else CHUNK, "label": "alexa"}
    source = (
        {"path": openwakeword, "features": "openwakeword"}
        if openwakeword
        else {"python": f"{Path(__file__).resolve()}:Recurrent"}
    )
    model = source | {"sample_rate": RATE, "stream": stream}
    clips = [soundfile.read(path, dtype="float32")[0] for path in sorted((DEMO / "clips").glob("*/*/*"))]
    minute = np.resize(np.concatenate(clips), 60 * RATE)
    print("| Hours | Peak memory (MB) | Run (s) | Bare model (s) | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        # Every run comes first, since a child's peak memory starts from its parent's.
        runs = [run(Path(folder), model, minute, round(60 * each)) for each in hours]
    for each, (run_s, peak_mb) in zip(hours, runs, strict=True):
        alone_s = bare_s(model, minute, round(60 * each))
        print(f"| {each:g} | {peak_mb:.0f} | {run_s:.1f} | {alone_s:.1f} | {run_s / alone_s:.2f} |")


if __name__ == "__main__":
    main()
