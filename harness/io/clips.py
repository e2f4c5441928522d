"""Users' labelled clips: listing a folder or a CSV, and reading a clip that is fit to measure."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from harness.errors import InputError
from harness.io.audio import CODEC_PADDING_S, Audio, UnreadableAudio, open_container, read_audio

MIN_CLIP_S = 0.1
MAX_CLIP_S = 300
MAX_LISTED = 1_000_000
SIZE_WHEN_PIPED = 0x7FFF0000
"""A program that writes WAV to a pipe cannot know the size, and puts at least this much in the header."""
SPEECH_COMMANDS_NAME = re.compile(r"(?P<speaker>.+)_nohash_\d+")
AUDIO_SUFFIX = re.compile(
    r"\.(3gp|aac|aif[cf]?|amr|au|caf|flac|m4a|mka|mov|mp[34]|og[ag]|opus|sph|w64|wave?|webm|wma)",
    re.IGNORECASE,
)


class UnusableClip(UnreadableAudio):
    """One file cannot be measured. `fault` says why, as in `is silent: every sample is zero`."""

    def __str__(self) -> str:
        return f"{super().__str__()} Remove or replace it."


@dataclass(frozen=True)
class ClipFile:
    path: Path
    label: str
    speaker: str | None = None

    @property
    def group(self) -> str | Path:
        """Clips of one group stay on the same side when the reference is split.

        The group is the speaker, except where speakers are the labels: then both sides need every speaker.
        """
        return self.speaker if self.speaker and self.speaker != self.label else self.path


def list_clips(path: Path) -> list[ClipFile]:
    """The clips in a folder of `<label>/<file>`, or in a CSV with `path,label[,speaker]`."""
    clips = list(islice(_list_folder(path) if path.is_dir() else _list_csv(path), MAX_LISTED + 1))
    if len(clips) > MAX_LISTED:
        raise InputError(f"{path} lists more than the limit of {MAX_LISTED:,} clips.")
    if not clips:
        raise InputError(f"{path} holds no clips. Use a folder of <label>/<file>, or a CSV with path,label.")
    return clips


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below a folder in a fixed order, except hidden files and those that systems leave."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in ("__MACOSX", "Thumbs.db", "desktop.ini"):
            continue
        if not path.is_dir():
            yield path
        elif not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
            yield from visible_files(path)


def read_clip(path: Path) -> Audio:
    """Read a clip as the mean of its channels. Raise `UnusableClip` if it cannot be measured."""
    try:
        audio = read_audio(path, MAX_CLIP_S)
        is_truncated = _is_truncated(path, audio)
    except UnreadableAudio as error:
        raise UnusableClip(path, error.fault) from error
    if is_truncated:
        raise UnusableClip(path, "is truncated: it ends before its header says")
    if not np.isfinite(audio.samples).all():
        raise UnusableClip(path, "holds NaN or infinite samples")
    if not audio.samples.any():
        raise UnusableClip(path, "is silent: every sample is zero")
    if audio.duration_s < MIN_CLIP_S:
        raise UnusableClip(path, f"is shorter than the limit of {MIN_CLIP_S} s")
    return audio


def _is_truncated(path: Path, decoded: Audio) -> bool:
    """FFmpeg reads most truncated files without complaint. Each format needs a check of its own."""
    stored = path.read_bytes()
    if stored[:4] in (b"RIFF", b"FORM"):
        size = int.from_bytes(stored[4:8], "little" if stored[:4] == b"RIFF" else "big")
        return len(stored) < size < SIZE_WHEN_PIPED
    if stored[:4] == b"fLaC":
        stated_samples = int.from_bytes(stored[21:26], "big") % 2**36
        return len(decoded.samples) < stated_samples
    if stored[:4] == b"OggS":
        return not _closes_ogg(stored[stored.rindex(b"OggS") :])
    with open_container(path) as container:
        stream = container.streams.audio[0]
        # For bare AAC, and MP3 with no frame count, FFmpeg only guesses the length from the bit rate.
        guessed = container.format.name in ("aac", "amr", "mp3") and not re.search(b"Xing|Info", stored)
        stated_s = 0 if guessed else (stream.duration or 0) * (stream.time_base or 0)
        return stated_s > decoded.duration_s + CODEC_PADDING_S or any(
            packet.is_corrupt for packet in container.demux(stream)
        )


def _closes_ogg(page: bytes) -> bool:
    """Whether a page is marked as the last, and is as long as its table of segments says."""
    if len(page) < 27 or not page[5] & 4:
        return False
    body = 27 + page[26]
    return len(page) >= body + sum(page[27:body])


def as_label(text: str) -> str:
    """Normalise a label, since macOS writes an accented letter as two code points and others as one."""
    return unicodedata.normalize("NFC", text.strip())


def _speaker_in_name(path: Path) -> str | None:
    """Speech Commands names each file `<speaker>_nohash_<n>`."""
    match = SPEECH_COMMANDS_NAME.fullmatch(path.stem)
    return match["speaker"] if match else None


def _list_folder(folder: Path) -> Iterator[ClipFile]:
    for path in visible_files(folder):
        if not AUDIO_SUFFIX.fullmatch(path.suffix):
            continue
        if path.parent == folder:
            raise InputError(f"{path} has no label. Move it to {folder / '<label>' / path.name}.")
        yield ClipFile(path, as_label(path.relative_to(folder).parts[0]), _speaker_in_name(path))


def _list_csv(table: Path) -> Iterator[ClipFile]:
    for line, row in _rows(table):
        for column in ("path", "label"):
            if not row.get(column):
                raise InputError(f"{table}:{line}: the {column} is empty. Fill it in, or remove the row.")
        typed = row["path"].replace("\\", "/")
        spellings = [table.parent / typed, table.parent / unicodedata.normalize("NFD", typed)]
        path = next((path for path in spellings if path.is_file()), None)
        if path is None:
            raise InputError(f"{table}:{line}: {spellings[0]} does not exist. Paths are relative to the CSV.")
        yield ClipFile(path, row["label"], row.get("speaker") or _speaker_in_name(path))


def _rows(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows that are not empty, with their line numbers. The delimiter is found from the header."""
    try:
        stored = table.read_bytes()
        text = stored.decode(json.detect_encoding(stored))
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
            headers = ([as_label(cell).lower() for cell in row] for row in reader)
            if header := next((cells for cells in headers if {"path", "label"} <= set(cells)), None):
                break
        else:
            raise InputError(f"{table} has no header row with the columns `path` and `label`. Add one.")
        if any(header.count(column) > 1 for column in ("path", "label", "speaker")):
            raise InputError(f"{table}:{reader.line_num}: a column is named twice. Remove one of the two.")
        for row in reader:
            cells = [as_label(cell) for cell in row]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{table}:{reader.line_num}: more cells than the header has. "
                    f"Put text that holds `{delimiter}` in double quotes."
                )
            if any(cells):
                yield reader.line_num, dict(zip(header, cells, strict=False))
    except UnicodeDecodeError as error:
        raise InputError(
            f'{table} is not Unicode text (at byte {error.start}). Save it as "CSV UTF-8".'
        ) from None
    except csv.Error as error:
        raise InputError(f"{table} is not a CSV: {error}.") from None
