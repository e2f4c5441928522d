"""Mono samples together with their sample rate, and the reading and writing of audio files."""

import hashlib
import io
import math
import os
import re
from collections.abc import Container, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import soundfile
import soxr
from av.container import InputContainer
from numpy.typing import NDArray

from harness.errors import InputError
from harness.io.headers import SIZE_WHEN_PIPED, closes_ogg, is_stale_aiff_or_caf, lacks_index, wav_samples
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
WAVES = (b"RIFF", b"riff")
"""How WAV and W64 files start."""
PLAIN_SUBTYPES = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
UNKNOWN_LENGTH = 2**62
"""libsndfile gives at least this for a FLAC file that was written to a pipe."""
CODEC_PADDING_S = 0.2
"""The most by which a lossy codec changes a clip's length."""
EMPTY = "is empty: it holds no samples"
ROUNDING_S = 0.01
"""Lists give times to a hundredth of a second."""
OPPOSITE_CORRELATION = -0.5
"""Below this, two channels carry one sound in opposite phase."""


class UnreadableAudio(InputError):
    """A file that cannot be decoded. `fault` says why, in words that follow the file's name."""

    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(path, fault)
        self.path, self.fault = path, fault

    def __str__(self) -> str:
        return f"{self.path} {self.fault}."


class Segment(NamedTuple):
    """A part of a file."""

    start_s: float = 0.0
    end_s: float | None = None
    """Absent means the file's end."""
    channel: int | None = None
    """Counted from 1. Absent means all of them, mixed."""

    def __str__(self) -> str:
        end = "the end" if self.end_s is None else f"{self.end_s:.10g} s"
        return f"{self.start_s:.10g} s to {end}" + (f", channel {self.channel}" if self.channel else "")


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


def decode(
    path: Path, *, salvage: bool = False, sound_track: int | None = None
) -> Generator[tuple[Samples, int], None, None]:
    """Stream a sound track of any audio or video file as blocks `[channels, samples]` with their rate.

    `sound_track` counts from 1, and is by default the first that can be decoded.
    If the rate or the channels change midway, the rest is converted to those of the start.
    `salvage` skips corrupt packets and a broken end, which the aligner then sees as lost audio.
    """
    with _naming_faults(path):
        # FFmpeg reads on after a corrupt frame of FLAC, and refuses a W64 file whose writer was killed.
        if sound := _sound_file(path, WAVES if salvage else (*WAVES, b"fLaC")):
            with sound:
                yield from _sound_blocks(sound)
            return
    with open_container(path) as container:
        track = container.streams.audio[(sound_track or _decodable(container)[0]) - 1]
        for frame in _interleaved(_frames(container, track, salvage)):
            yield _as_block(frame), frame.sample_rate


def sound_tracks(path: Path) -> list[int]:
    """The numbers of the sound tracks that can be decoded. A video or a spatial memo may have several."""
    with _naming_faults(path):
        if sound := _sound_file(path, WAVES):
            sound.close()
            return [1]
    with open_container(path) as container:
        return _decodable(container)


def unreadable(recording: Path) -> str | None:
    """Why nothing can be decoded of a file, in words that follow its name. None if something can."""
    try:
        return None if next(decode(recording, salvage=True), None) else EMPTY
    except UnreadableAudio as error:
        return error.fault


def _decodable(container: InputContainer) -> list[int]:
    return [number for number, track in enumerate(container.streams.audio, 1) if track.codec_context]


class _Source(io.BufferedReader):
    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        """FFmpeg may seek outside a broken file, and expects -1. For an error, PyAV prints a traceback."""
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """Open a file that has a sound track. FFmpeg reads that file and nothing else."""
    # FFmpeg gets an open file, so that it never takes a name such as `concat:a|b` for a protocol.
    with _naming_faults(path), _Source(io.FileIO(path)) as file:
        if not file.peek(1):
            raise UnreadableAudio(path, EMPTY)
        if lacks_index(file):
            raise UnreadableAudio(
                path, "has no index (its `moov` box), because the recording or the copy was not finished"
            )
        if is_stale_aiff_or_caf(file):
            raise UnreadableAudio(path, "goes on past the size in its header, because it was not finished")
        wav = wav_samples(file)
        file.seek(0)
        options = FFMPEG_OPTIONS | ({"ignore_length": "1"} if wav and wav.is_stale else {})
        with av.open(file, "r", options=options, **TAG_OPTIONS) as container:
            if not container.streams.audio:
                raise UnreadableAudio(path, "has no sound track")
            if not _decodable(container):
                raise UnreadableAudio(path, "has its sound in a coding that FFmpeg cannot decode")
            yield container


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise UnreadableAudio(path, f"cannot be read as audio: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise UnreadableAudio(path, f"cannot be read as audio: {error.error_string.rstrip('.')}") from error


def _sound_file(path: Path, magics: Container[bytes] | None = None) -> soundfile.SoundFile | None:
    """The file in libsndfile, if it starts with one of `magics` and is plain enough to give FFmpeg's samples.

    That takes half the time. Without `magics`, any file will do that libsndfile reads to its end.
    """
    with path.open("rb") as file:
        if (magics and file.read(4) not in magics) or ((wav := wav_samples(file)) and wav.is_stale):
            return None
    # soundfile takes a name that ends in `.raw` for samples with no header, and raises TypeError.
    with suppress(soundfile.LibsndfileError, TypeError):
        sound = soundfile.SoundFile(os.fsencode(path))
        if 0 < sound.frames < UNKNOWN_LENGTH and (not magics or sound.subtype in PLAIN_SUBTYPES):
            return sound
        sound.close()
    return None


def _sound_blocks(sound: soundfile.SoundFile) -> Iterator[tuple[Samples, int]]:
    size = length = 1 << 16
    while length == size:
        block = sound.read(size, dtype="float32", always_2d=True)
        if length := len(block):
            yield block.T, sound.samplerate


def _frames(container: InputContainer, track: av.AudioStream, salvage: bool) -> Iterator[av.AudioFrame]:
    broken = (av.FFmpegError,) if salvage else ()
    with suppress(*broken):
        for packet in container.demux(track):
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


def read_audio(path: Path, max_s: float = math.inf, segment: Segment | None = None) -> Audio:
    """Read a user's file, or a segment of it, as one channel. Audio longer than `max_s` is refused."""
    samples, sample_rate = read_channels(path, max_s, segment)
    return Audio(mixed(samples), sample_rate)


def read_channels(path: Path, max_s: float = math.inf, segment: Segment | None = None) -> tuple[Samples, int]:
    """Like `read_audio`, but as `[channels, samples]` with their rate."""
    start_s, end_s, channel = segment or Segment()
    wanted_s = math.inf if end_s is None else end_s - start_s
    blocks, length = [], 0
    with _naming_faults(path), closing(_blocks_from(path, start_s)) as stream:
        for block, sample_rate in stream:
            if channel and channel > len(block):
                raise UnreadableAudio(path, f"has no channel {channel}")
            blocks.append(block[channel - 1 : channel] if channel else block)
            length += block.shape[1]
            if min(length / sample_rate, wanted_s) > max_s + CODEC_PADDING_S:
                raise UnreadableAudio(path, f"is longer than the limit of {max_s} s")
            if length / sample_rate > wanted_s + ROUNDING_S:
                return np.concatenate(blocks, axis=1)[:, : to_samples(wanted_s, sample_rate)], sample_rate
    if not length and not start_s:
        raise UnreadableAudio(path, EMPTY)
    if not length or length / sample_rate + CODEC_PADDING_S < wanted_s < math.inf:
        raise UnreadableAudio(path, "ends before the segment does")
    return np.concatenate(blocks, axis=1), sample_rate


def _blocks_from(path: Path, start_s: float) -> Generator[tuple[Samples, int], None, None]:
    """A file from a time on. Where libsndfile cannot seek there, FFmpeg decodes all that comes before."""
    if start_s and (sound := _sound_file(path)):
        with sound:
            sound.seek(min(to_samples(start_s, sound.samplerate), sound.frames))
            yield from _sound_blocks(sound)
        return
    done = 0
    for block, sample_rate in decode(path):
        skipped = max(to_samples(start_s, sample_rate) - done, 0)
        done += block.shape[1]
        if skipped < block.shape[1]:
            yield block[:, skipped:], sample_rate


def mixed(channels: Samples) -> Samples:
    """The mean of the channels. One that is wired in opposite phase is turned over, or it would cancel."""
    if len(channels) == 1:
        return channels[0]
    with np.errstate(all="ignore"):
        products = (channels @ channels.T).astype(float)
        norms = np.sqrt(np.diag(products))
        # The first channel that is not far quieter than the loudest keeps its sign.
        lead = int(np.argmax(norms >= norms.max() / 2))
        is_opposite = products[lead] < OPPOSITE_CORRELATION * norms[lead] * norms
        return (channels * np.where(is_opposite, -1, 1).astype(np.float32)[:, None]).mean(axis=0)


def is_truncated(path: Path, decoded: Audio) -> bool:
    """FFmpeg reads most truncated files without complaint. Each format needs a check of its own."""
    stored = path.read_bytes()
    if wav := wav_samples(io.BytesIO(stored)):
        return wav.is_cut_short
    if stored[:4] == b"FORM":
        return len(stored) < int.from_bytes(stored[4:8]) < SIZE_WHEN_PIPED
    if stored[:4] == b"fLaC":
        return len(decoded.samples) < int.from_bytes(stored[21:26]) % 2**36
    if stored[:4] == b"OggS":
        return not closes_ogg(stored[stored.rindex(b"OggS") :])
    with open_container(path) as container:
        stream = container.streams.audio[_decodable(container)[0] - 1]
        # For bare AAC, and MP3 with no frame count, FFmpeg only guesses the length from the bit rate.
        guessed = container.format.name in ("aac", "amr", "mp3") and not re.search(b"Xing|Info", stored)
        stated_s = 0 if guessed else (stream.duration or 0) * (stream.time_base or 0)
        return stated_s > decoded.duration_s + CODEC_PADDING_S or any(
            packet.is_corrupt for packet in container.demux(stream)
        )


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
