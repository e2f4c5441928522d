"""Finds out which files a piece of the user's code depends on, by watching it run.

Python's audit hook reports what Python itself opens. Native readers (safetensors, ONNX Runtime,
TorchScript) go round it, so a profile hook also notes each path that the user's code hands to a function or
gets back from one.
"""

import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath
from types import FrameType
from typing import Any

from harness.models.identity import WEIGHT_SUFFIXES

MAX_PATH_CHARACTERS = 1024
PROJECT = Path(__file__).resolve().parents[2]
LIBRARIES = tuple(
    str(Path(folder)) + os.sep
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(PROJECT / "harness"),
        str(PROJECT / "step"),
        "/proc",
        "/sys",
        "/dev",
        "/etc",
    )
)


@dataclass
class _Seen:
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)


_watches: list[_Seen] = []


@cache
def is_library(filename: str) -> bool:
    """Whether a file belongs to Python, an installed package or the system, and not to the user."""
    return filename.startswith(("<", *LIBRARIES))


@contextmanager
def watching_files() -> Iterator[set[Path]]:
    """Yield a set that, after the block, holds the files that it read and did not write."""
    _install_audit_hook()
    files: set[Path] = set()
    seen, profiler = _Seen(), sys.getprofile()
    _watches.append(seen)
    sys.setprofile(_on_call)
    try:
        yield files
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        _watches.pop()
    written = {Path(name).absolute() for name in seen.written}
    for name in seen.read:
        path = Path(_source_of(name)).absolute()
        if (not is_library(str(path)) or path.suffix in WEIGHT_SUFFIXES) and os.path.isfile(path):  # noqa: PTH113
            files.add(path)
    files -= written


def _source_of(name: str) -> str:
    """The source behind a bytecode file, which Python may open in its place."""
    try:
        return importlib.util.source_from_cache(name) if name.endswith(".pyc") else name
    except ValueError:
        return name


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_on_audit)


def _on_audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _watches and not isinstance(arguments[0], int):
        name, _, flags = arguments
        writes = flags & (os.O_WRONLY | os.O_RDWR)
        (_watches[-1].written if writes else _watches[-1].read).add(os.fsdecode(name))


def _on_call(frame: FrameType, event: str, returned: object) -> None:
    if event not in ("call", "return"):
        return
    if not is_library(frame.f_code.co_filename):
        _note([frame.f_code.co_filename, *frame.f_code.co_consts, *frame.f_locals.values(), returned])
    elif frame.f_back and not is_library(frame.f_back.f_code.co_filename):
        # A constructor's `self` is not yet whole.
        _note([returned, *(value for name, value in frame.f_locals.items() if name != "self")])


def _note(values: Iterable[object]) -> None:
    for value in values:
        if issubclass(type(value), str | PurePath) and len(name := str(value)) < MAX_PATH_CHARACTERS:
            _watches[-1].read.add(name)
