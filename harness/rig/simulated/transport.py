"""What happens between a recorder's converter and its file: dropouts and lossy coding."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from harness.acoustics.stream import Blocks, Reader, resampled, silence
from harness.io.audio import decode, to_samples
from harness.rig.simulated.spec import SimulateSpec
from harness.rig.simulated.truth import Fault

CODECS = {
    "aac": ("aac", "m4a", 64, {"aac_coder": "fast"}),
    "opus": ("libopus", "ogg", 24, {"compression_level": "5"}),
}
"""FFmpeg's encoder, a container that stores its delay, the usual kbit/s, and options that save time."""


def draw_faults(spec: SimulateSpec, duration_s: float, rng: np.random.Generator) -> list[Fault]:
    """The stated faults and the random ones, in order."""
    drawn = [
        Fault(
            kind=spec.dropout_kinds[rng.integers(len(spec.dropout_kinds))],
            start_s=rng.uniform(0, duration_s),
            duration_s=np.exp(rng.uniform(*np.log(spec.dropout_s))),
        )
        for _ in range(spec.dropouts)
    ]
    return sorted([*spec.faults, *drawn], key=lambda fault: fault.start_s)


def place_faults(faults: Iterable[Fault], offset_s: float, duration_s: float, rate: float) -> list[Fault]:
    """Round the lengths to whole samples, and queue faults that overlap, so that the truth is exact."""
    placed: list[Fault] = []
    for fault in faults:
        start_s = max(fault.start_s, placed[-1].end_s if placed else -offset_s)
        if start_s < duration_s:
            length_s = max(to_samples(fault.duration_s, rate), 1) / rate
            placed.append(fault.model_copy(update={"start_s": start_s, "duration_s": length_s}))
    return placed


def with_faults(blocks: Blocks, faults: Iterable[Fault], first_sample: int, rate: float) -> Blocks:
    """Apply `faults` to a recording in which the playback starts at `first_sample`, at `rate` a second."""
    reader, position = Reader(blocks), 0
    for fault in faults:
        start = max(first_sample + to_samples(fault.start_s, rate), position)
        length = to_samples(fault.duration_s, rate)
        yield from reader.take(start - position)
        position = start if fault.kind == "inserted" else start + length
        struck = reader.read(position - start)
        if fault.kind == "repeated":
            yield from (struck, struck)
        elif fault.kind != "lost":
            yield from silence(length)
    yield from reader.take()


def coded(blocks: Blocks, sample_rate: int, codec: str, bitrate_kbps: int | None) -> Blocks:
    """Encode to a real file and decode it again. Decoding removes the encoder's delay."""
    encoder, suffix, usual_kbps, options = CODECS[codec]
    rates = av.Codec(encoder, "w").audio_rates or [sample_rate]
    coded_rate = min((rate for rate in rates if rate >= sample_rate), default=max(rates))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"coded.{suffix}")
        with av.open(str(path), "w") as container:
            stream = container.add_stream(encoder, coded_rate, options, layout="mono")
            assert isinstance(stream, av.AudioStream)
            stream.bit_rate = 1000 * (bitrate_kbps or usual_kbps)
            position = 0
            for block in filter(len, resampled(blocks, sample_rate, coded_rate)):
                frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
                frame.sample_rate, frame.pts = coded_rate, position
                position += len(block)
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        decoded_rate = 48_000 if codec == "opus" else coded_rate  # Opus always decodes at 48 kHz.
        yield from resampled((block[0] for block, _ in decode(path)), decoded_rate, sample_rate)
