"""Data sets as folders: those that hold a list, and those whose paths say what each clip is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.io.clips.entry import LABEL, SPEAKER, TEXT, Entry, as_label
from harness.io.clips.files import AUDIO_SUFFIX, read_lines, read_pairs, visible
from harness.io.clips.kaldi import read_kaldi
from harness.io.clips.tables import NoHeader, read_table

TABLES = ("metadata.csv", "metadata.jsonl", "manifest.json", "manifest.jsonl", "validated.tsv")
COMMON_VOICE_SPLITS = ("train.tsv", "dev.tsv", "test.tsv")
SPLIT = re.compile(r"train(ing)?|test(ing)?|dev|val|valid(ation)?|eval|data", re.IGNORECASE)
TIMIT_FOLDER = re.compile(r"dr[1-8]/[fm][a-z]{3}\d", re.IGNORECASE)
LABEL_IN_NAME = re.compile(r"(?P<label>_[^_]+_|[^_]+)_(?!nohash_)(?P<speaker>[^_]+)_\d+")


def read_folder(folder: Path) -> Iterator[Entry]:
    """Every clip below a folder. One that is not known to have a label has an entry without one."""
    if (folder / "clips.csv").is_file():
        return read_table(folder / "clips.csv")
    return _walk(folder, None)


def _walk(folder: Path, label: str | None) -> Iterator[Entry]:
    """`label` is the name of the first folder on the way here that is not a part such as `train`."""
    names = visible(folder)
    if (listed := _listed(folder, names, label)) is not None:
        yield from listed
        return
    files = [name for name in names if not names[name] and AUDIO_SUFFIX.fullmatch(name, name.rfind("."))]
    described = _describe(folder, files, names, label)
    holds_parts = label is None and all(SPLIT.fullmatch(name) for name in names if names[name])
    for name, is_folder in names.items():
        if is_folder:
            yield from _walk(folder / name, None if holds_parts else label or as_label(name))
        elif name in described:
            yield Entry(folder / name, described[name], is_settled=described[name].keys() == {LABEL})


def _listed(folder: Path, names: dict[str, bool], label: str | None) -> list[Entry] | None:
    """The clips of the list that a folder holds, if it holds one."""
    if "wav.scp" in names:
        return list(read_kaldi(folder / "wav.scp"))
    tables = [name for name in TABLES if name in names][:1]
    if not tables and names.get("clips"):
        tables = [name for name in COMMON_VOICE_SPLITS if name in names]
    # A table that lists no files is only lying beside the clips.
    with suppress(NoHeader):
        entries = [entry for name in tables for entry in read_table(folder / name)]
        return [_with_folder_label(entry, folder, label) for entry in entries] if tables else None
    return None


def _with_folder_label(entry: Entry, folder: Path, label: str | None) -> Entry:
    """Metadata with neither labels nor transcripts leaves the labels to the folders."""
    if LABEL in entry.columns or TEXT in entry.columns or not entry.path.is_relative_to(folder):
        return entry
    folders = (name for name in entry.path.relative_to(folder).parts[:-1] if not SPLIT.fullmatch(name))
    label = label or as_label(next(folders, ""))
    return entry._replace(columns={**entry.columns, LABEL: label}) if label else entry


def _describe(
    folder: Path, files: list[str], names: dict[str, bool], label: str | None
) -> dict[str, dict[str, str]]:
    """What is known of each audio file that lies directly in a folder."""
    stems = {name: name.rpartition(".")[0] for name in files}
    *_, above, here = "", *folder.resolve().parts
    if f"{above}-{here}.trans.txt" in names:  # LibriSpeech: <speaker>/<chapter>
        said = read_pairs(folder / f"{above}-{here}.trans.txt")
        return {name: _spoken(above, said.get(stem, ("",))[0]) for name, stem in stems.items()}
    if TIMIT_FOLDER.fullmatch(f"{above}/{here}"):
        # A widespread copy has a converted SA1.WAV.wav beside each SA1.WAV.
        return {name: _spoken(here, _prompt(folder, name)) for name in files if stems[name] not in stems}
    described = {}
    for name, stem in stems.items():
        described[name] = {LABEL: label} if label else {}
        # The Free Spoken Digit Dataset keeps its files in recordings/, and AudioMNIST in data/<speaker>/.
        if (match := LABEL_IN_NAME.fullmatch(stem)) and (
            label in (None, match["label"])
            or (here == "recordings" and match["label"].isdecimal())
            or (above, here) == ("data", match["speaker"])
        ):
            described[name] = {LABEL: as_label(match["label"]), SPEAKER: as_label(match["speaker"])}
    return described


def _spoken(speaker: str, text: str) -> dict[str, str]:
    return {LABEL: speaker, SPEAKER: speaker, TEXT: as_label(text)}


def _prompt(folder: Path, name: str) -> str:
    """TIMIT's SA1.TXT holds `<first sample> <last sample> <sentence>`."""
    for suffix in ("TXT", "txt"):
        if (path := folder / f"{name.partition('.')[0]}.{suffix}").is_file():
            return " ".join("".join(read_lines(path)).split()[2:])
    return ""
