"""A model's key: a hash of everything that decides its answers, so that no stale answer is reused."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from harness.io.clips import visible_files
from harness.io.storage import file_digest, key_of, write_text
from harness.models.hub import model_files
from harness.models.onnx_data import external_files

if TYPE_CHECKING:
    from harness.models.spec import ModelSpec

WEIGHT_SUFFIXES = {".safetensors", ".onnx", ".ort", ".pt", ".pth", ".pt2", ".ckpt", ".bin", ".h5", ".tflite"}


def model_key(spec: ModelSpec, memo: Path | None) -> str:
    named = [*spec.files, *filter(None, [spec.path, spec.verify.enrolment if spec.verify else None])]
    files = [file for path in named for file in files_under(path)]
    if spec.python:
        return key_of(spec.portable_settings(), _digests(files), _python_digests(spec, memo))
    if spec.huggingface:
        files += model_files(spec)
    return key_of(spec.portable_settings(), _digests(files))


def files_under(path: Path) -> list[Path]:
    """A file itself, or a folder's files less the hidden ones."""
    return [path] if path.is_file() else list(visible_files(path))


def digest_files(read: Iterable[Path]) -> list[tuple[str, str]]:
    """Hash what a load was seen to read, and the weights beside it, which a library may have found alone."""
    files = {file for file in read if file.is_file()}
    for folder in {file.parent for file in files}:
        files.update(file for file in folder.iterdir() if _holds_weights(file))
    return _digests(files)


def _holds_weights(file: Path) -> bool:
    if file.suffix not in WEIGHT_SUFFIXES or file.name.startswith(".") or not file.is_file():
        return False
    # A detector that is saved beside its model has the same suffix as weights.
    with file.open("rb") as content:
        return b'"detector":' not in content.read(64)


def _digests(files: Iterable[Path]) -> list[tuple[str, str]]:
    whole = {part for file in files for part in [file, *external_files(file)]}
    return [(file.name, file_digest(file)) for file in sorted(whole)]


def _python_digests(spec: ModelSpec, memo: Path | None) -> list[tuple[str, str]]:
    """Only a load shows which files a function reads. It reads the same ones until one of them changes."""
    note = memo and memo / f"{spec.local_key()}.json"
    if note and note.is_file():
        known = json.loads(note.read_bytes())
        digests = digest_files(map(Path, known["files"]))
        if key_of(digests) == known["key"]:
            return digests
    from harness.models.adapters.python import files_read

    files = files_read(spec)
    digests = digest_files(files)
    if note:
        write_text(note, json.dumps({"files": list(map(str, files)), "key": key_of(digests)}))
    return digests
