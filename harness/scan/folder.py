"""The scan's folder: its lock, and keeping an earlier scan's verdict from speaking for a later one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from harness.errors import Incomplete, InputError
from harness.io.storage import name_of
from harness.scan.outputs import write_verdict
from harness.scan.records import Scan

FOUND, PAGE, CACHE = "found.yaml", "report.html", "cache"
OVERWRITTEN = ("scan.json", "junit.xml", "summary.md", FOUND, PAGE, CACHE)


def is_scan_folder(out: Path) -> bool:
    return (out / "scan.json").is_file()


def refuse_foreign(out: Path) -> None:
    """Refuse a folder in which a scan would overwrite files that no scan wrote."""
    if (
        out.is_file()
        or (out / "run.json").exists()
        or (not is_scan_folder(out) and any((out / name).exists() for name in OVERWRITTEN))
    ):
        raise InputError(f"{out} is not a scan's folder, and a scan would overwrite it. Change --out.")


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Hold the folder for writing. The system drops the lock when the process dies."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(out / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise Incomplete(f"Another `harness scan` is using {out}. Wait for it, or change --out.") from None
    with held:
        yield


def withdraw(out: Path, session: Path, reason: str) -> None:
    """Leave the folder with no verdict, so that a scan that is killed from here on passes nothing."""
    for stale in (out / "junit.xml", out / "summary.md", out / PAGE, out / FOUND):
        if stale.resolve() != session.resolve():
            stale.unlink(missing_ok=True)
    write_verdict(out, Scan(session=name_of(session), incomplete=[reason]))
