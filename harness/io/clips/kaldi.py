"""A Kaldi data folder: `wav.scp`, with `segments`, `text` and `utt2spk` where it has them."""

import re
from collections.abc import Iterator
from pathlib import Path

from harness.errors import InputError
from harness.io.audio import Segment
from harness.io.clips.entry import SPEAKER, TEXT, Entry, as_label, as_seconds
from harness.io.clips.files import find_file, read_pairs, with_parents

FILE = r"""["']?(?P<file>(?<=["'])[^"']+|[^\s"'|;&<>$`]+)["']?"""
DECODERS = [
    re.compile(rf"(\S*/)?{command} ?\|")
    for command in (
        rf"cat {FILE}",
        rf"flac( -[cds]+| --(decode|stdout|silent))+ {FILE}",
        rf"sph2pipe( -f (wav|rif)| -p| -c (?P<channel>[12]))* {FILE}",
        rf"sox( -t \w+)? {FILE}( -[tbcre] [\w-]+)* -",
        rf"ffmpeg( -nostdin| -(v|loglevel) \w+)* -i {FILE}( -(f|ar|ab|ac|acodec) \w+)* (-|pipe:1)",
    )
]
"""Commands that only turn one file into WAV. We read that file ourselves, and run nothing."""


def read_kaldi(scp: Path) -> Iterator[Entry]:
    folder, recordings = scp.parent, read_pairs(scp)
    tables = {path.name.removeprefix("utt2"): path for path in folder.glob("utt2*")}
    tables |= {SPEAKER: folder / "utt2spk", TEXT: folder / "text"}
    columns = {name: read_pairs(path) for name, path in tables.items() if path.is_file()}
    folders = with_parents(folder)
    for utterance, (source, where), segment in _utterances(folder / "segments", recordings):
        typed, channel = _decoded_file(source, where)
        if channel:
            segment = (segment or Segment())._replace(channel=channel)
        said = {name: as_label(pairs.get(utterance, ("",))[0]) for name, pairs in columns.items()}
        yield Entry(find_file(typed, folders, where), said, f"{where} ({utterance})", segment)


def _utterances(
    segments: Path, recordings: dict[str, tuple[str, str]]
) -> Iterator[tuple[str, tuple[str, str], Segment | None]]:
    """Each utterance's id, its line of `wav.scp`, and its part of that recording."""
    if not segments.is_file():
        yield from ((utterance, recording, None) for utterance, recording in recordings.items())
        return
    for utterance, (value, where) in read_pairs(segments).items():
        if not (match := re.fullmatch(r"(\S+)\s+(\S+)\s+(\S+)(?:\s+(\d+))?", value)):
            raise InputError(
                f"{where}: write `<utterance> <recording> <start> <end>`, with times in seconds."
            )
        recording, start, end, channel = match.groups()
        if recording not in recordings:
            raise InputError(f"{where}: wav.scp has no recording `{recording}`.")
        start_s = as_seconds(start, where)
        end_s = None if re.fullmatch(r"-1(\.0*)?", end) else as_seconds(end, where)
        if end_s is not None and end_s <= start_s:
            raise InputError(f"{where}: the segment does not end after it starts.")
        yield utterance, recordings[recording], Segment(start_s, end_s, int(channel) + 1 if channel else None)


def _decoded_file(source: str, where: str) -> tuple[str, int | None]:
    """The file that a line of `wav.scp` stands for, and the channel if it picks one."""
    if re.search(r"\.ark:\d+$", source):
        raise InputError(f"{where}: audio inside a Kaldi archive is not read. List the audio files instead.")
    if not source.endswith("|"):
        return source, None
    for decoder in DECODERS:
        if match := decoder.fullmatch(" ".join(source.split())):
            channel = match.groupdict().get("channel")
            return match["file"], int(channel) if channel else None
    raise InputError(
        f"{where}: this is a command that ends in a pipe, and commands from a data set are never run. "
        "Run it yourself, and list the file that it writes."
    )
