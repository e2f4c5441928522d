"""Finds an ONNX file's external data without loading ONNX, which an unchanged rerun has no need of."""

import mmap
import os
import re
from pathlib import Path

# In protobuf, a tensor's entry {key: "location", value: NAME} is these bytes, then NAME's length as a varint.
LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def external_files(graph: Path) -> list[Path]:
    """The files in which an ONNX graph keeps its large tensors. Other formats have none."""
    if graph.suffix.lower() != ".onnx" or not graph.stat().st_size:
        return []
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        names = set()
        for entry in LOCATION.finditer(content):
            length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(entry[1]))
            names.add(os.fsdecode(content[entry.end() : entry.end() + length]))
    return [graph.parent / name for name in names if (graph.parent / name).is_file()]
