"""Finding the files of a data set, and reading its text files."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.errors import InputError

AUDIO_SUFFIX = re.compile(
    r"\.(3g[2p]|3gpp|aac|ac3|aif[cf]?|amr|ape|au|awb|bwf|caf|flac|m4[abrv]|mk[av]|mov|mp[234]|mpga|nist|og[ag]"
    r"|opus|qta|rf64|snd|sph|w64|wave?|web[am]|wma|wv)",
    re.IGNORECASE,
)
LITTER = ("__MACOSX", "Thumbs.db", "desktop.ini")


def visible(folder: Path) -> dict[str, bool]:
    """A folder's names in order, and whether each is a folder, without hidden files and links that loop."""
    with os.scandir(folder) as found:
        items = sorted(found, key=lambda item: os.path.normcase(item.name))
    return {
        item.name: item.is_dir()
        for item in items
        if not (item.name.startswith(".") or item.name in LITTER)
        and not (
            item.is_symlink() and item.is_dir() and folder.resolve().is_relative_to(Path(item).resolve())
        )
    }


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below a folder in a fixed order, except hidden files and those that systems leave."""
    for name, is_folder in visible(folder).items():
        yield from visible_files(folder / name) if is_folder else [folder / name]


def audio_files(path: Path) -> list[Path]:
    """The audio files below a folder, in a fixed order. A file stands for itself, whatever its suffix."""
    if not path.is_dir():
        return [path]
    return [file for file in visible_files(path) if AUDIO_SUFFIX.fullmatch(file.suffix)]


def find_file(typed: str, folders: Sequence[Path], where: str) -> Path:
    """The file that a list names, in the first of `folders` that holds it."""
    typed = typed.replace("\\", "/")
    for folder in folders:
        for spelling in (typed, unicodedata.normalize("NFD", typed)):
            if os.path.isfile(path := folder / spelling):  # noqa: PTH113 - it also says no to a name too long
                return path
    raise InputError(f"{where}: {folders[0] / typed} does not exist. Paths are relative to the list.")


def with_parents(folder: Path) -> list[Path]:
    """Where the paths of a toolkit's list may start, since its recipes run some folders above their lists."""
    return [folder, *folder.resolve().parents[:3]]


def read_lines(path: Path) -> list[str]:
    """The lines of a Unicode text file, with their ends."""
    stored = path.read_bytes()
    try:
        return re.findall(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", stored.decode(json.detect_encoding(stored)))
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path} is not Unicode text (at byte {error.start}). Save it as UTF-8, or "CSV UTF-8" in Excel.'
        ) from None


def read_pairs(path: Path) -> dict[str, tuple[str, str]]:
    """Lines of `<id> <value>`, as Kaldi and LibriSpeech write them: each id's value and where it stands."""
    pairs: dict[str, tuple[str, str]] = {}
    for number, line in enumerate(read_lines(path), 1):
        if words := line.strip().split(maxsplit=1):
            if words[0] in pairs:
                raise InputError(f"{path}:{number}: `{words[0]}` is listed twice. Remove one of the two.")
            pairs[words[0]] = "".join(words[1:]), f"{path}:{number}"
    return pairs
