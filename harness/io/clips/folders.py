"""Data sets as folders: those that hold a list, and those whose paths say what each clip is."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.io.clips.entry import LABEL, SPEAKER, TEXT, Entry, as_label
from harness.io.clips.files import AUDIO_SUFFIX, read_lines, read_pairs, visible
from harness.io.clips.kaldi import read_kaldi
from harness.io.clips.tables import NoHeader, read_table

OWN_TABLE = "clips.csv"
TABLES = ("metadata.csv", "metadata.jsonl", "manifest.json", "manifest.jsonl", "validated.tsv")
COMMON_VOICE_SPLITS = ("train.tsv", "dev.tsv", "test.tsv")
SPLIT = re.compile(r"train(ing)?|test(ing)?|dev|val|valid(ation)?|eval|data", re.IGNORECASE)
TIMIT_FOLDER = re.compile(r"dr[1-8]/[fm][a-z]{3}\d", re.IGNORECASE)
LABEL_IN_NAME = re.compile(r"(?P<label>_[^_]+_|[^_]+)_(?!nohash_)(?P<speaker>[^_]+)_\d+")


def read_folder(folder: Path) -> Iterator[Entry]:
    """Every clip below a folder. One that is not known to have a label has an entry without one."""
    return _walk(folder, None, (OWN_TABLE, *TABLES))


def _walk(folder: Path, label: str | None, known_tables: Sequence[str] = TABLES) -> Iterator[Entry]:
    """`label` is the name of the first folder on the way here that is not a part such as `train`."""
    names = visible(folder)
    if "wav.scp" in names:
        return read_kaldi(folder / "wav.scp")
    tables = [name for name in known_tables if name in names][:1]
    if not tables and names.get("clips"):
        tables = [name for name in COMMON_VOICE_SPLITS if name in names]
    # A table that lists no files is only lying beside the clips.
    with suppress(NoHeader):
        if listed := [entry for name in tables for entry in read_table(folder / name)]:
            return _with_folder_labels(listed, folder, names, label)
    return _by_paths(folder, names, label)


def _by_paths(folder: Path, names: dict[str, bool], label: str | None) -> Iterator[Entry]:
    files = [name for name in names if not names[name] and AUDIO_SUFFIX.fullmatch(name, name.rfind("."))]
    described = _describe(folder, files, names, label)
    holds_parts = label is None and _are_parts(names)
    for name, is_folder in names.items():
        if is_folder:
            yield from _walk(folder / name, None if holds_parts else label or as_label(name))
        elif name in described:
            yield Entry(folder / name, described[name], is_settled=described[name].keys() == {LABEL})


def _are_parts(names: dict[str, bool]) -> bool:
    return all(SPLIT.fullmatch(name) for name, is_folder in names.items() if is_folder)


def _with_folder_labels(
    listed: list[Entry], folder: Path, names: dict[str, bool], label: str | None
) -> Iterator[Entry]:
    """A table's clips. In a folder of `<label>/<file>`, it only adds columns, unless it has other labels."""
    filed = {entry.path: entry.columns.get(LABEL) for entry in _by_paths(folder, names, label)}
    labels = set(filed.values())
    is_filed = (
        len(labels) > 1
        and None not in labels
        and all(
            entry.path in filed and entry.columns.get(LABEL) in (None, filed[entry.path]) for entry in listed
        )
    )
    for entry in listed:
        own = filed.get(entry.path) if is_filed or TEXT not in entry.columns else None
        yield entry._replace(columns={LABEL: own, **entry.columns}) if own else entry
    if is_filed and label is None and not _are_parts(names):
        named, blank = {entry.path for entry in listed}, dict.fromkeys(listed[0].columns, "")
        for path in (path for path in filed if path not in named):
            yield Entry(path, blank | {LABEL: str(filed[path])}, is_settled=listed[0].is_settled)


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
        # Under any other label than a digit, a name such as yes/yes_take_1.wav holds no speaker.
        if (match := LABEL_IN_NAME.fullmatch(stem)) and (
            label is None
            or (re.fullmatch(r"\d", match["label"]) and here in ("recordings", match["label"]))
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
