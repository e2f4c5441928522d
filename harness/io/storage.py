"""Keys from content, atomic writes and format numbers, which together make a run folder safe to resume."""

import functools
import hashlib
import itertools
import json
import os
import re
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from harness.errors import InputError

T = TypeVar("T")


def key_of(*parts: object) -> str:
    """A short hash of JSON-like values, the same on every machine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def seed_of(*parts: object) -> int:
    """An independent random seed for each combination of values."""
    return int(key_of(*parts), 16) >> 1


def slug(text: str) -> str:
    """Text cut down to what is legal in a file name on any system."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "_", plain.lower()).strip("_")[:32] or "x"


def name_of(path: Path) -> str:
    """A file's name as text that can be stored. An archive from Windows may leave one that is not UTF-8."""
    return os.fsencode(path.name).decode(errors="replace")


def file_digest(path: Path) -> str:
    """A short hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and rename it into place if the block succeeds.

    A `durable` file is flushed to the disk first, so that it survives a power cut. That is slow, and is meant
    for files that cannot be derived again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise `InputError` if writing an output would destroy an input, or another output.

    An output that is a folder counts as replacing everything in it. Links to a file count as that file.
    """
    written = [path for path in outputs if path]
    for first, second in itertools.combinations(written, 2):
        if first.resolve() == second.resolve():
            raise InputError(f"{first} is named for two outputs. Give each its own name.")
    existing = {_identity(path): path for path in written if path.exists()}
    for path in filter(None, inputs) if existing else ():
        for place in filter(Path.exists, [path, *path.resolve().parents]):
            if output := existing.get(_identity(place)):
                raise InputError(f"Writing {output} would replace the input {path}. Name another output.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def write_text(path: Path, text: str, *, durable: bool = False) -> None:
    """Write UTF-8 text through `replacing`."""
    with replacing(path, durable=durable) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def read_derived(path: Path, parse: Callable[[bytes], T]) -> T:
    """Reread a file that was not `durable`, and that a power cut may therefore have emptied."""
    try:
        return parse(path.read_bytes())
    except ValueError as error:
        raise damaged(path) from error


def damaged(derived: Path) -> InputError:
    return InputError(f"{derived} is damaged. Delete it, and run again to make it anew.")


def check_format(path: Path, found: int, supported: int) -> None:
    """Refuse the file at `path` if the format number `found` in it is newer than the `supported` one."""
    if found > supported:
        raise InputError(
            f"{path} has format {found}, and this version of ota-harness reads up to format {supported}. "
            "Upgrade ota-harness to open it."
        )


@functools.cache
def code_key(package: str) -> str:
    """A hash of the source of one of our packages. Cached work that holds it is redone after an upgrade."""
    folder = Path(__file__).parents[2].joinpath(*package.split("."))
    return key_of([file_digest(path) for path in sorted(folder.rglob("*.py"))])
