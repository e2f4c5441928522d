"""Times the detector beside the bare model and a per-clip scipy version.

    python -m benchmarks.detector_speed ratios [--device cuda] [--model small] [--model full]
    python -m benchmarks.detector_speed host
    python -m benchmarks.detector_speed scaling

`ratios` needs OTA_HARNESS_DATA for its real speech. Contenders take turns and each keeps its best time, so a
busy moment on the machine favours none of them. benchmarks/gpu.sh runs all that needs a GPU.
"""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median_low

import click
import numpy as np
import psutil
import torch
from torch import Tensor

from benchmarks import detector_per_clip
from benchmarks.detector_host import NoWork
from harness.io.audio import read_audio
from harness.io.clips import list_clips
from harness.lab.victim import Victim, load
from harness.models.adapters import pin_precision
from step import Detector
from step.carriers import fit_length

DEMO = Path(__file__).parents[1] / "sessions" / "demo"
RATE, REFERENCE = 16000, 40
# How many seconds of speech are scored, by model and by whether there is a GPU.
SECONDS = {("small", False): 512, ("small", True): 4096, ("full", False): 8, ("full", True): 512}
PER_CLIP_SHARE = 8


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


@dataclass
class Counted:
    """A model that notes the shape of every batch."""

    model: Callable[[Tensor], Tensor]
    device: torch.device
    shapes: list[torch.Size] = field(default_factory=list)

    def __call__(self, batch: Tensor) -> Tensor:
        self.shapes.append(batch.shape)
        return self.model(batch)


def build(size: str, device: str) -> Counted:
    """The demo's x-vector, or wav2vec2-base. The latter is untrained, which does not change its speed."""
    if size == "small":
        return Counted(load(DEMO / "model.safetensors").to(device), torch.device(device))
    from transformers import Wav2Vec2Config, Wav2Vec2ForSequenceClassification

    torch.manual_seed(0)
    network = Wav2Vec2ForSequenceClassification(Wav2Vec2Config(num_labels=12)).eval().to(device)
    return Counted(lambda batch: network(batch).logits, torch.device(device))


def workloads(seconds: int) -> dict[str, tuple[list[Tensor], list[Tensor]]]:
    """A reference and about `seconds` of clips to score, all from real sentences, by the kind of lengths."""
    files = list_clips(Path(os.environ["OTA_HARNESS_DATA"]) / "librispeech-sentences" / "clips.csv")
    sentences = [torch.from_numpy(read_audio(file.path).resampled(RATE).samples) for file in files]
    rng, speech = np.random.default_rng(0), torch.cat(sentences)

    def cut(lengths: np.ndarray) -> tuple[list[Tensor], list[Tensor]]:
        starts = rng.integers(len(speech) - lengths)
        clips = [speech[start : start + length] for start, length in zip(starts, lengths, strict=True)]
        return clips[:REFERENCE], clips[REFERENCE:]

    usual = np.array(list(map(len, sentences)))
    count = REFERENCE + max(2, round(seconds * RATE / usual.mean()))
    return {
        "1 s each": cut(np.full(REFERENCE + seconds, RATE)),
        "0.6 to 1.4 s, all different": cut(rng.permutation(np.arange(9600, 22400))[: REFERENCE + seconds]),
        "sentences, all different": cut(rng.choice(usual, count) - np.arange(count)),
    }


def run_bare(model: Counted, batch: Tensor, rows: int) -> None:
    """Answer `rows` queries that are already on the device, and wait for the labels."""
    starts = range(0, rows, len(batch))
    torch.cat([model.model(batch[: rows - start]).argmax(1) for start in starts]).cpu()


def best_batch(model: Counted, length: int) -> Tensor:
    """The batch at which the bare model is fastest. Sizes double until two in a row gain nothing."""
    batches, costs = [], []
    while len(costs) < 3 or min(costs[-2:]) < 0.99 * min(costs[:-2]):
        batches.append(0.1 * torch.randn(2 ** len(batches), length, device=model.device))
        try:
            run = partial(run_bare, model, batches[-1], max(len(batches[-1]), 2**18 // length))
            costs.append(best_seconds({"": run}, rounds=3)[""] / run.args[2])
        except torch.OutOfMemoryError:
            break
    return batches[int(np.argmin(costs))]


def time_workload(model: Counted, reference: list[Tensor], clips: list[Tensor], rounds: int) -> Iterator[str]:
    """The cells of a row for the default detector, and of one for a clip at a time."""
    detector, few = Detector(model, RATE).fit(reference), clips[::PER_CLIP_SHARE]
    batch, carriers = best_batch(model, median_low(map(len, clips))), [clip.numpy() for clip in reference]

    def scipy() -> None:
        for clip in few:
            detector_per_clip.flips(model.model, clip.numpy(), carriers, RATE, str(model.device))

    contenders: dict[str, Callable[[], object]] = {"scipy": scipy}
    ways = {"all at once": clips, "one at a time": few}
    contenders["all at once"] = partial(detector.detect, clips)
    contenders["one at a time"] = lambda: [detector.detect([clip]) for clip in few]
    shapes = {}
    for way in ways:
        model.shapes = shapes[way] = []
        contenders[way]()
        # The bare model gets as much audio as the detector really asked about, in batches of one length.
        rows = round(sum(shape.numel() for shape in shapes[way]) / batch.shape[1])
        contenders[f"bare {way}"] = partial(run_bare, model, batch, rows)
    model.shapes = []
    seconds = best_seconds(contenders, rounds)
    for way, some in ways.items():
        queries, calls = sum(shape[0] for shape in shapes[way]), len(shapes[way])
        scipy_s = seconds["scipy"] * sum(map(len, some)) / sum(map(len, few))
        speed, bare_s = len(some) / seconds[way], seconds[f"bare {way}"]
        yield (
            f"{way} | {speed:,.{0 if speed > 20 else 2}f} | {queries / len(some):.0f} | "
            f"{calls / len(some):.2f} | {queries / calls:.0f} | {len(batch)} | "
            f"{seconds[way] / bare_s:.2f} | {scipy_s / seconds[way]:.1f}"
        )


@click.group(help=__doc__)
def main() -> None:
    torch.set_grad_enabled(False)
    pin_precision()


@main.command()
@click.option("--device", default="cpu", show_default=True)
@click.option("--model", "sizes", type=click.Choice(["small", "full"]), multiple=True, default=["small"])
@click.option("--only", default="", help="Time only the lengths whose name starts with this.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def ratios(device: str, sizes: tuple[str, ...], only: str, rounds: int) -> None:
    """The default detector's speed, for equal and for different lengths."""
    click.echo(
        f"{device}, {torch.get_num_threads()} threads\n\n| Model | Lengths | Given | Clips a second | "
        "Queries a clip | Calls a clip | Mean batch | Bare model's best batch | Time over the bare model's | "
        f"Speed over scipy's |\n{'|---' * 3}{'|--:' * 7}|"
    )
    for size in sizes:
        model = build(size, device)
        for title, clips in workloads(SECONDS[size, device != "cpu"]).items():
            for cells in time_workload(model, *clips, rounds) if title.startswith(only) else ():
                click.echo(f"| {size} | {title} | {cells} |")
    for title, (reference, clips) in workloads(256).items() if device != "cpu" else ():
        here, on_cpu = (Detector(build("small", each), RATE).fit(reference) for each in (device, "cpu"))
        same = (here.detect(clips).flagged == on_cpu.detect(clips).flagged).mean()
        click.echo(f"{title}: the same flag as on the CPU for {same:.1%} of clips")


@main.command()
@click.option("--clips", "count", type=click.IntRange(1), default=4096, show_default=True)
def host(count: int) -> None:
    """What a clip of 1 s costs the host when the tensors do no work."""
    model = Counted(lambda batch: batch[:, :12], torch.device("meta"))
    reference, source = read_clips("reference", RATE), read_clips("test", RATE)
    # The clips are arrays, or counting would intercept each one's way from torch to numpy.
    clips = [clip.numpy() for clip in traffic(source, [RATE] * count)]
    with NoWork() as device:
        detector = Detector(model, RATE).fit(reference)
        seconds = best_seconds({"": partial(detector.detect, clips)}, rounds=7)[""]
        device.operations, model.shapes = 0, []
        queries = detector.detect(clips).queries.sum()
    click.echo(
        f"For each clip: {1000 * seconds / count:.3f} ms, {queries / count:.0f} queries, "
        f"{device.operations / count:.2f} operations and {len(model.shapes) / count:.3f} calls of the model, "
        f"whose mean batch is {queries / len(model.shapes):.0f}."
    )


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
