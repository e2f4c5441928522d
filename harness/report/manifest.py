"""Remembers which files a report wrote, so that they can be removed without touching a user's own."""

import json
from pathlib import Path

from harness.io.storage import read_derived, write_text

PAGE = "report.html"
COMPARISON = ("comparison.md", "comparison.xml")
MANIFEST = ".report.json"
ALL_FIGURES = ".all-figures"
"""While this file is in a run folder, its report draws every figure."""


def written(run: Path) -> list[Path]:
    """The page, comparison, figures and tables that the last report left in the folder `run`."""
    names = recorded(run)
    exports = [*run.glob("figures/*"), *run.glob("tables/*")]
    pages = [run / name for name in (PAGE, *COMPARISON) if (run / name).exists()]
    return pages + [file for file in exports if file.relative_to(run).as_posix() in names]


def is_whole(run: Path) -> bool:
    """Whether the folder `run` still holds all of its report, and that shows no comparison."""
    has_all = all((run / name).exists() for name in (PAGE, *recorded(run)))
    return has_all and not any((run / name).exists() for name in COMPARISON)


def record(run: Path, *files: Path) -> None:
    """Note `files` before they are written, so that even a report that is killed leaves none unknown."""
    names = recorded(run) | {file.relative_to(run).as_posix() for file in files}
    write_text(run / MANIFEST, json.dumps(sorted(names)))


def remove_written(run: Path) -> None:
    """Delete all that the last report wrote."""
    for file in written(run):
        file.unlink()
    (run / MANIFEST).unlink(missing_ok=True)


def remove_comparison(run: Path) -> None:
    """Delete the last comparison, if there is one, and the page that shows it."""
    if any((run / name).exists() for name in COMPARISON):
        for name in (PAGE, *COMPARISON):
            (run / name).unlink(missing_ok=True)


def recorded(run: Path) -> set[str]:
    """The figures and tables that the last report wrote, from the folder `run`."""
    return set(read_derived(run / MANIFEST, json.loads)) if (run / MANIFEST).is_file() else set()
