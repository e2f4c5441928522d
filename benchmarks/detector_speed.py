"""Times the detector beside the bare model and a per-clip scipy version, on the demo's model and clips.

    python -m benchmarks.detector_speed ratios [--device cuda]
    python -m benchmarks.detector_speed scaling

Contenders take turns and each keeps its best time, so a busy moment on the machine favours none of them.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np
import psutil
import torch
from torch import Tensor

from benchmarks import detector_per_clip
from harness.io.audio import read_audio
from harness.io.clips import list_clips
from harness.lab.victim import Victim, load
from step import METHODS, Detector
from step.carriers import fit_length

DEMO = Path(__file__).parents[1] / "sessions" / "demo"
BARE_BATCHES = (16, 32, 64, 128, 256)
PER_CLIP_SHARE = 4


def read_clips(part: str, sample_rate: int) -> list[Tensor]:
    """The demo's clips, each one second long."""
    audio = (read_audio(clip.path).resampled(sample_rate) for clip in list_clips(DEMO / "clips" / part))
    return [fit_length(torch.from_numpy(clip.samples), sample_rate) for clip in audio]


def fitted(model: Victim, method: str) -> Detector:
    return Detector(model, model.sample_rate, method=method).fit(read_clips("reference", model.sample_rate))


def traffic(clips: list[Tensor], lengths: list[int]) -> Iterator[Tensor]:
    """Benign clips of the given lengths. Each has its own gain, so no two are the same."""
    for index, length in enumerate(lengths):
        yield fit_length(clips[index % len(clips)], length) * (1 - index * 1e-5)


def best_seconds(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def run_bare(model: Victim, batches: list[Tensor]) -> None:
    """Answer batches that are already on the device, and wait for the labels."""
    torch.cat([model(batch).argmax(1) for batch in batches]).cpu()


def as_queries(clips: list[Tensor], batch_size: int, device: str) -> list[Tensor]:
    """As many queries as the paper makes of these clips, in batches of equal length."""
    batches: list[Tensor] = []
    for length in {len(clip) for clip in clips}:
        alike = torch.stack([clip for clip in clips if len(clip) == length])
        batches += alike.to(device).repeat(METHODS["paper"].most_queries, 1).split(batch_size)
    return batches


@click.group(help=__doc__)
def main() -> None:
    torch.set_grad_enabled(False)


@main.command()
@click.option("--device", default="cpu", show_default=True)
@click.option("--clips", "count", type=click.IntRange(16), help="By default 256 on a CPU, 2048 on a GPU.")
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def ratios(device: str, count: int | None, rounds: int) -> None:
    """Clips a second, for clips of 1 s and for eight lengths from 0.6 to 1.3 s."""
    count = count or (256 if device == "cpu" else 2048)
    model = load(DEMO / "model.safetensors").to(device)
    rate = model.sample_rate
    source = read_clips("test", rate)
    detectors = {method: fitted(model, method) for method in ("paper", "step")}
    carriers = [clip.numpy() for clip in read_clips("reference", rate)]

    trial = list(traffic(source, [rate] * (count // 8)))
    sizes = {str(size): partial(run_bare, model, as_queries(trial, size, device)) for size in BARE_BATCHES}
    seconds = best_seconds(sizes, rounds=3)
    batch_size = int(min(seconds, key=seconds.__getitem__))
    click.echo(f"{device}, {torch.get_num_threads()} threads; the bare model's best batch is {batch_size}")

    def run_per_clip(clips: list[Tensor]) -> None:
        for clip in clips:
            detector_per_clip.flips(model, clip.numpy(), carriers, rate, device)

    mixed = np.random.default_rng(0).integers(6, 14, count) * rate // 10
    for title, lengths in {"1 s clips": [rate] * count, "mixed lengths": mixed.tolist()}.items():
        clips = list(traffic(source, lengths))
        contenders: dict[str, Callable[[], object]] = {
            "bare": partial(run_bare, model, as_queries(clips, batch_size, device)),
            "scipy": partial(run_per_clip, clips[::PER_CLIP_SHARE]),
            **{method: partial(detector.detect, clips) for method, detector in detectors.items()},
        }
        seconds = best_seconds(contenders, rounds)
        seconds["scipy"] *= sum(lengths) / sum(lengths[::PER_CLIP_SHARE])
        click.echo(f"\n{title:14} clips/s  time / bare  speed / scipy")
        for name, taken in seconds.items():
            slower, faster = taken / seconds["bare"], seconds["scipy"] / taken
            click.echo(f"{name:14}{count / taken:8.0f}{slower:13.2f}{faster:15.2f}")
        click.echo(f"step asked {detectors['step'].detect(clips).queries.mean():.1f} queries a clip")

    if device != "cpu":
        for method, detector in detectors.items():
            on_cpu = fitted(load(DEMO / "model.safetensors"), method).detect(clips)
            same = (detector.detect(clips).flagged == on_cpu.flagged).mean()
            click.echo(f"{method} raises the same flag as on the CPU for {same:.1%} of clips")


def time_and_memory(method: str, duration_s: int, count: int) -> tuple[float, float]:
    """Seconds, and the most megabytes resident after any call of the model, for a stream of clips."""
    model = load(DEMO / "model.safetensors")
    detector, source = fitted(model, method), read_clips("test", model.sample_rate)
    lengths = [duration_s * model.sample_rate] * count
    detector.detect(traffic(source, lengths[:2]))
    process, resident = psutil.Process(), []
    model.register_forward_hook(lambda *_: resident.append(process.memory_info().rss))
    seconds = best_seconds({method: lambda: detector.detect(traffic(source, lengths))}, rounds=1)
    return seconds[method], max(resident) / 1e6


@main.command()
def scaling() -> None:
    """Time and peak memory for ten times the clips, each run in a process of its own."""
    click.echo("method  clip  clips        seconds       ratio  peak MB")
    with ProcessPoolExecutor(1, mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        for method in ("paper", "step"):
            for duration_s, count in ((1, 192), (15, 12)):
                (few_s, few_mb), (many_s, many_mb) = (
                    pool.submit(time_and_memory, method, duration_s, n).result() for n in (count, 10 * count)
                )
                click.echo(
                    f"{method:6}{duration_s:4} s{count:5} ->{10 * count:5}{few_s:6.2f} ->{many_s:6.2f}"
                    f"{many_s / few_s:6.1f}{few_mb:6.0f} ->{many_mb:4.0f}"
                )


if __name__ == "__main__":
    main()
