"""The scan's folder. Taking back an earlier verdict is a scan's first step, so this imports nothing slow."""

import json
from pathlib import Path

from harness.errors import InputError
from harness.io.storage import name_of, write_text

FORMAT = 1
"""Of `scan.json`."""
RECORD, FOUND, PAGE, CACHE = "scan.json", "found.yaml", "report.html", "cache"
VERDICT_FILES = ("junit.xml", "summary.md", FOUND, PAGE)
OVERWRITTEN = (RECORD, *VERDICT_FILES, CACHE)
UNFINISHED = "The scan has not finished. Run the same command to resume it."


def is_scan_folder(out: Path) -> bool:
    return (out / RECORD).is_file() and not (out / "run.json").exists()


def refuse_foreign(out: Path) -> None:
    """Refuse a folder in which a scan would overwrite files that no scan wrote."""
    is_taken = out.is_file() or any((out / name).exists() for name in (*OVERWRITTEN, "run.json"))
    if is_taken and not is_scan_folder(out):
        raise InputError(f"{out} is not a scan's folder, and a scan would overwrite it. Change --out.")


def withdraw(out: Path, session: Path) -> None:
    """Leave no verdict in the folder `out`, however the scan of `session` ends. The caller holds the lock."""
    for name in VERDICT_FILES:
        if (out / name).resolve() != session.resolve():
            (out / name).unlink(missing_ok=True)
    record = {"format": FORMAT, "session": name_of(session), "incomplete": [UNFINISHED], "targets": {}}
    write_text(out / RECORD, json.dumps(record))
