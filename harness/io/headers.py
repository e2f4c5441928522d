"""What audio files say of their own length, since FFmpeg believes a header and complains of nothing."""

import os
import re
from functools import partial
from typing import BinaryIO, NamedTuple

SIZE_WHEN_PIPED = 0x7FFF0000
"""A program that writes WAV to a pipe cannot know the size, and puts at least this much in the header."""
MAX_CHUNKS = 1000
TAG_BYTES = 128
"""The size of an ID3v1 tag. Less than this after the samples is never worth recovering."""


class WavSamples(NamedTuple):
    """Where the samples of a WAV or RF64 file lie, in bytes."""

    start: int
    stated_end: int
    file_end: int
    is_stale: bool
    """Whether samples go on past the stated end, as when a recorder died before it updated the header."""

    @property
    def is_cut_short(self) -> bool:
        """Some writers count the header among the samples, so that much may be missing from a whole file."""
        return self.file_end + self.start < self.stated_end < SIZE_WHEN_PIPED


def wav_samples(file: BinaryIO) -> WavSamples | None:
    """None if the file is of another kind, or has no samples."""
    file_end = file.seek(0, os.SEEK_END)
    file.seek(0)
    if not re.fullmatch(rb"(RIFF|RF64|BW64)....WAVE", file.read(12), re.DOTALL):
        return None
    long_size = None
    for _ in range(MAX_CHUNKS):
        if len(header := file.read(8)) < 8:
            break
        start, size = file.tell(), int.from_bytes(header[4:], "little")
        if header[:4] == b"ds64":
            long_size = int.from_bytes(file.read(16)[8:], "little")
        elif header[:4] == b"data":
            end = start + (size if long_size is None else long_size)
            return WavSamples(start, end, file_end, _holds_samples(file, end, file_end))
        file.seek(start + size + size % 2)
    return None


def is_stale_aiff_or_caf(file: BinaryIO) -> bool:
    """Whether the samples of such a file go on past its stated end. FFmpeg cannot recover those."""
    file_end = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(8)
    if header[:4] == b"FORM":
        return _holds_samples(file, 8 + int.from_bytes(header[4:]), file_end)
    for _ in range(MAX_CHUNKS if header[:4] == b"caff" else 0):
        chunk = file.read(12)
        end = file.seek(min(file.tell() + int.from_bytes(chunk[4:]), file_end))
        if chunk[:4] == b"data":
            return _holds_samples(file, end, file_end)
    return False


def _holds_samples(file: BinaryIO, start: int, end: int) -> bool:
    """Whether the rest of a file is anything but a chunk, a tag or padding."""
    if end - start <= TAG_BYTES:
        return False
    file.seek(start)
    head = file.read(9)
    chunk = re.match(rb"\0?[\w ]{4}(....)", head, re.DOTALL)
    if re.match(rb"\0?(ID3[\2-\4]\0|APETAGEX|LIST)", head) or (
        chunk and int.from_bytes(chunk[1], "little") <= end - start
    ):
        return False
    file.seek(start)
    return any(block.strip(b"\0") for block in iter(partial(file.read, 1 << 16), b""))


def closes_ogg(page: bytes) -> bool:
    """Whether a page is marked as the last, and is as long as its table of segments says."""
    if len(page) < 27 or not page[5] & 4:
        return False
    body = 27 + page[26]
    return len(page) >= body + sum(page[27:body])


def lacks_index(file: BinaryIO) -> bool:
    """Whether this is an MP4 or QuickTime file without the `moov` box, which a recorder writes last."""
    file_end = file.seek(0, os.SEEK_END)
    boxes: list[bytes] = []
    start = 0
    while start < file_end and len(boxes) < MAX_CHUNKS:
        file.seek(start)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        start += int.from_bytes(header[8:]) if size == 1 else size or file_end
        if start <= file_end or not boxes:
            boxes.append(header[4:8])
    return boxes[:1] == [b"ftyp"] and b"moov" not in boxes
