"""The files that a model's settings name, and their hashes."""

import mmap
import os
import re
from collections.abc import Iterable
from pathlib import Path

from harness.io.clips import visible_files
from harness.io.storage import file_digest

# In protobuf, a tensor's entry {key: "location", value: NAME} is these bytes, then NAME's length as a varint.
ONNX_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def files_under(path: Path) -> list[Path]:
    """A file itself, or the files in a folder that are not hidden."""
    return [path] if path.is_file() else list(visible_files(path))


def digests(paths: Iterable[Path]) -> list[tuple[str, str]]:
    """The name and hash of each file in `paths`, and of the external data of each ONNX graph among them."""
    files = {part for path in paths for file in files_under(path) for part in [file, *_external_data(file)]}
    return [(file.name, file_digest(file)) for file in sorted(files)]


def _external_data(graph: Path) -> list[Path]:
    """The files in which an ONNX graph keeps its large tensors, found without loading the graph."""
    if graph.suffix.lower() != ".onnx" or not graph.stat().st_size:
        return []
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        names = set()
        for entry in ONNX_LOCATION.finditer(content):
            length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(entry[1]))
            names.add(os.fsdecode(content[entry.end() : entry.end() + length]))
    return [graph.parent / name for name in names if (graph.parent / name).is_file()]
