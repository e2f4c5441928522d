"""Remembers what a report wrote, so that the next leaves no old figure and deletes no user's file."""

import json
from collections.abc import Iterable
from pathlib import Path

from harness.io.storage import write_text


def replace_exports(run: Path, files: Iterable[Path]) -> None:
    manifest = run / ".report.json"
    before = json.loads(manifest.read_bytes()) if manifest.is_file() else []
    now = sorted(file.relative_to(run).as_posix() for file in files)
    for file in [*run.glob("figures/*"), *run.glob("tables/*")]:
        name = file.relative_to(run).as_posix()
        if name in before and name not in now:
            file.unlink()
    write_text(manifest, json.dumps(now))
