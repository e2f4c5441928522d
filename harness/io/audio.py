"""Mono samples together with their sample rate, and the reading and writing of audio files."""

import hashlib
import io
import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
import soxr
from av.container import InputContainer
from numpy.typing import NDArray

from harness.errors import InputError
from harness.io.storage import damaged, replacing

Samples = NDArray[np.float32]
FFMPEG_OPTIONS = {
    # A playlist names other files and URLs. With no protocol allowed, FFmpeg can open none of them.
    "protocol_whitelist": "none",
    # Read WAV files in large packets, which is faster. Other formats ignore this.
    "max_size": "262144",
}
# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told to ignore that.
TAG_OPTIONS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
FULL_SCALES = {"s16": 2**15, "s32": 2**31, "flt": 1}
"""The full scale of each FFmpeg sample format that we can read without converting it."""
CODEC_PADDING_S = 0.2
"""The most by which a lossy codec changes a clip's length."""


class UnreadableAudio(InputError):
    """A file that cannot be decoded. `fault` says why, in words that follow the file's name."""

    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(path, fault)
        self.path, self.fault = path, fault

    def __str__(self) -> str:
        return f"{self.path} {self.fault}."


@dataclass(frozen=True, eq=False)
class Audio:
    """One channel of float32 samples. Full scale is 1."""

    samples: Samples
    sample_rate: int

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate

    @property
    def digest(self) -> str:
        """The audio's identity: a hash of its rate and samples."""
        samples = np.ascontiguousarray(self.samples, dtype="<f4")
        return hashlib.sha256(b"%d:" % self.sample_rate + samples.tobytes()).hexdigest()[:16]

    def resampled(self, sample_rate: int) -> "Audio":
        if sample_rate == self.sample_rate:
            return self
        return Audio(soxr.resample(self.samples, self.sample_rate, sample_rate), sample_rate)


def to_samples(seconds: float, sample_rate: float) -> int:
    return round(seconds * sample_rate)


def to_gain(level_db: float) -> float:
    return float(10 ** (level_db / 20))


def to_db(amplitude: float) -> float:
    """Decibels relative to full scale, with digital silence at -200."""
    return float(20 * np.log10(max(amplitude, 1e-10)))


def rms(samples: NDArray[np.floating]) -> float:
    return float(np.sqrt(np.mean(np.square(samples, dtype=np.float64))))


def decode(path: Path, *, salvage: bool = False) -> Generator[tuple[Samples, int], None, None]:
    """Stream any audio or video file's first sound track as blocks `[channels, samples]` with their rate.

    If the rate or the channels change midway, the rest is converted to those of the start.
    `salvage` skips corrupt packets and a broken end, which the aligner then sees as lost audio.
    """
    with _naming_faults(path):
        if salvage and _is_wave64(path):
            with soundfile.SoundFile(path) as wave:
                for block in wave.blocks(1 << 16, dtype="float32", always_2d=True):
                    yield block.T, wave.samplerate
            return
    with open_container(path) as container:
        for frame in _interleaved(_frames(container, salvage)):
            yield _as_block(frame), frame.sample_rate


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open a file that has a sound track. FFmpeg reads that file and nothing else."""
    # FFmpeg gets an open file, so that it never takes a name such as `concat:a|b` for a protocol.
    with (
        _naming_faults(path),
        path.open("rb") as file,
        av.open(file, "r", options=FFMPEG_OPTIONS, **TAG_OPTIONS) as container,
    ):
        if not container.streams.audio:
            raise UnreadableAudio(path, "has no sound track")
        yield container


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise UnreadableAudio(path, f"cannot be read as audio: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise UnreadableAudio(path, f"cannot be read as audio: {error.error_string.rstrip('.')}") from error


def _is_wave64(path: Path) -> bool:
    """FFmpeg refuses a W64 file whose writer was killed before it could fill in the header."""
    with path.open("rb") as file:
        return file.read(4) == b"riff"


def _frames(container: InputContainer, salvage: bool) -> Iterator[av.AudioFrame]:
    broken = (av.FFmpegError,) if salvage else ()
    with suppress(*broken):
        for packet in container.demux(container.streams.audio[0]):
            with suppress(*broken):
                yield from packet.decode()


def _interleaved(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Convert frames to the rate and channels of the first, and to a format in `FULL_SCALES`."""
    first = None
    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        head = next(alike)
        stretch = chain([head], alike)  # noqa: B031 - `next` took only the head
        first = first or head
        if head is first and head.format.name in FULL_SCALES:
            # Setting up a converter takes longer than decoding a short clip.
            yield from stretch
        else:
            converter = av.AudioResampler("flt", first.layout, first.sample_rate)
            for frame in chain(stretch, [None]):
                yield from converter.resample(frame)


def _as_block(frame: av.AudioFrame) -> Samples:
    samples = np.multiply(frame.to_ndarray(), 1 / FULL_SCALES[frame.format.name], dtype=np.float32)
    return samples.reshape(-1, frame.layout.nb_channels).T


def read_audio(path: Path, max_s: float = math.inf) -> Audio:
    """Read a user's file whole, as the mean of its channels. A file longer than `max_s` is refused."""
    blocks, length = [], 0
    for block, sample_rate in decode(path):
        blocks.append(block[0] if len(block) == 1 else block.mean(axis=0))
        length += block.shape[1]
        if length / sample_rate > max_s + CODEC_PADDING_S:
            raise UnreadableAudio(path, f"is longer than the limit of {max_s} s")
    if not blocks:
        raise UnreadableAudio(path, "is empty: it holds no samples")
    return Audio(np.concatenate(blocks), sample_rate)


def write_wav(path: Path, audio: Audio) -> None:
    """Store audio as 32-bit float, which neither rounds nor clips. The file may not survive a power cut."""
    # Given a path, soundfile waits for the disk, which takes ten times as long as the writing.
    wav = io.BytesIO()
    soundfile.write(wav, audio.samples, audio.sample_rate, subtype="FLOAT", format="WAV")
    with replacing(path) as partial:
        partial.write_bytes(wav.getbuffer())


def read_wav(path: Path) -> Audio:
    """Reread what `write_wav` stored."""
    try:
        return Audio(*soundfile.read(path, dtype="float32"))
    except soundfile.LibsndfileError as error:
        raise damaged(path) from error
