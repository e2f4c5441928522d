"""Lists with a row for each clip: our own CSV, Common Voice, Hugging Face metadata and NeMo manifests."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.errors import InputError
from harness.io.audio import Segment
from harness.io.clips.entry import LABEL, SPEAKER, TEXT, Entry, as_label, as_seconds
from harness.io.clips.files import AUDIO_SUFFIX, find_file, read_lines, with_parents

PATH = "path"
NAMES = {
    PATH: (PATH, "file_name", "audio_file_name", "audio_filepath", "audio_filename"),
    LABEL: (LABEL, "command", "keyword", "class", "category"),
    SPEAKER: (SPEAKER, "speaker_id", "client_id"),
    TEXT: (TEXT, "sentence", "transcription", "transcript", "normalized_text"),
}
"""What data sets call the columns that we use, with the preferred name first."""
AUDIO_NAME = re.compile(rf"{AUDIO_SUFFIX.pattern}\b", re.IGNORECASE)
Row = tuple[int, dict[str, str]]


class NoHeader(InputError):
    """The file is no list of clips."""


def read_table(table: Path) -> Iterator[Entry]:
    """The clips of a CSV, TSV or JSON Lines file. `NoHeader` is raised before any is given."""
    lines = read_lines(table)
    first = next((line.strip() for line in lines if line.strip()), "")
    if not first.startswith(("{", "[{")) and first != "[":
        return _entries(table, _csv_rows(table, lines))
    if not any(f'"{name}"' in first.lower() for name in NAMES[PATH]):
        raise NoHeader(
            f"{table} is no list of clips. Write one JSON object on each line, "
            "with the file under `audio_filepath`, `file_name` or `path`."
        )
    return _entries(table, _json_rows(table, lines))


def _entries(table: Path, rows: Iterable[Row]) -> Iterator[Entry]:
    beside, nemo_folders = [table.parent], with_parents(table.parent)
    common_voice_folders = [table.parent / "clips", table.parent]
    for number, row in rows:
        where, is_own = f"{table}:{number}", PATH in row and LABEL in row
        is_nemo = "audio_filepath" in row or "audio_filename" in row
        for ours, names in NAMES.items():
            for name in names[:1] if is_own and ours != SPEAKER else names:
                if name in row:
                    row[ours] = row[name]
                    break
        if not (typed := row.pop(PATH, "")):
            raise InputError(f"{where}: the path is empty. Fill it in, or remove the row.")
        folders = nemo_folders if is_nemo else common_voice_folders if "client_id" in row else beside
        segment = _segment(row, where) if is_nemo else None
        yield Entry(find_file(typed, folders, where), row, where, segment, is_own)


def _segment(row: dict[str, str], where: str) -> Segment | None:
    """As in NeMo, a duration that is absent or zero means the rest of the file."""
    offset_s, duration_s = (as_seconds(row.get(name) or "0", where) for name in ("offset", "duration"))
    if not (offset_s or duration_s):
        return None
    return Segment(offset_s, round(offset_s + duration_s, 6) if duration_s else None)


def _json_rows(table: Path, lines: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            # Numbers stay as they were typed, so that a label of 1.0 or 7 is the same as in a CSV.
            cells = json.loads(line, parse_int=str, parse_float=str).items()
        except (ValueError, AttributeError, RecursionError):
            raise InputError(
                f"{table}:{number}: this is not a JSON object. Write one on each line."
            ) from None
        yield number, {name.lower(): "" if cell is None else as_label(str(cell)) for name, cell in cells}


def _csv_rows(table: Path, lines: list[str]) -> Iterator[Row]:
    """The rows that are not empty, with their line numbers. The delimiter is found from the header."""
    for start, line in enumerate(lines[:100]):
        for delimiter in ",;\t|":
            header = [as_label(cell).strip('" ').lower() for cell in line.split(delimiter)]
            if len(header) > 1 and set(header) & set(NAMES[PATH]):
                header = [cell.lower() for cell in _record(lines, start, delimiter)[0]]
                if any(header.count(column) > 1 for column in (PATH, LABEL, SPEAKER)):
                    raise InputError(f"{table}:{start + 1}: a column is named twice. Remove one of the two.")
                return _rows_below(table, lines, start + 1, header, delimiter)
    raise NoHeader(f"{table} has no header row with the columns `path` and `label`. Add one.")


def _rows_below(table: Path, lines: list[str], at: int, header: list[str], delimiter: str) -> Iterator[Row]:
    # Common Voice never quotes a cell, and its sentences are full of quotation marks.
    may_quote = not (delimiter == "\t" and "client_id" in header) or '"' in lines[at - 1]
    blank = dict.fromkeys(header, "")
    while at < len(lines):
        cells, length = _record(lines, at, delimiter, may_quote=may_quote)
        if any(cells[len(header) :]):
            raise InputError(
                f"{table}:{at + 1}: more cells than the header has. "
                f"Put text that holds `{delimiter}` in double quotes."
            )
        if any(cells):
            yield at + 1, blank | dict(zip(header, cells, strict=False))
        at += length


def _record(lines: list[str], at: int, delimiter: str, *, may_quote: bool = True) -> tuple[list[str], int]:
    """The cells of the row that starts at a line, and how many lines it takes.

    A quoted cell may hold line breaks. But a quote that is never closed, or that would swallow the rows of
    other audio files, is a stray one, and the line is then split at every delimiter.
    """
    cells = lines[at].split(delimiter)
    if may_quote and '"' in lines[at]:
        # Past the end stands a last row, for an open quote to swallow.
        rest = (lines[index] if index < len(lines) else "\n.wav" for index in range(at, len(lines) + 1))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
        try:
            quoted = next(reader)
            if not any(AUDIO_NAME.search(part) for cell in quoted for part in cell.splitlines()[1:]):
                return [as_label(cell) for cell in quoted], reader.line_num
        except csv.Error:
            pass
        cells = [cell.strip().strip('"') for cell in cells]
    return [as_label(cell) for cell in cells], 1
