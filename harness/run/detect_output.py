"""The table, the CSV file and the exit status of `harness detect`."""

from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text
from safetensors import SafetensorError, safe_open

from harness.errors import InputError
from harness.evaluate.detectors import Score
from harness.io.tables import write_csv
from harness.io.terminal import console, say
from harness.run.detect import Screening

COLUMNS = ("file", "predicted", "score", "threshold", "flagged", "queries", "flipped", "reason")
SOUNDLESS = ("is silent", "is empty")


def check_replaceable(save: Path | None, csv: Path | None) -> None:
    """Refuse to replace any file but an earlier output of the same kind.

    No list of inputs can be complete, since a model's own code may read any file.
    """
    for option, path, is_ours in (("--save", save, _is_detector), ("--csv", csv, _is_table)):
        if path and path.is_file() and path.stat().st_size and not is_ours(path):
            raise InputError(
                f"{path} exists, and is not a file that {option} wrote. Name another, or delete it."
            )


def _is_detector(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return "detector" in (file.metadata() or {})
    except SafetensorError:
        return False


def _is_table(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(100).startswith(",".join(COLUMNS[:4]))


def print_screening(screening: Screening) -> None:
    if not screening.files:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in ("File", "Label", "Score", "Queries", "Verdict"):
        table.add_column(title, overflow="fold", justify="right" if title in ("Score", "Queries") else "left")
    for file, found in screening.files:
        if isinstance(found, Score):
            verdict = Text("FLAGGED", style="bold red") if found.flagged else Text("ok")
            table.add_row(
                Text(str(file)), Text(found.predicted), f"{found.score:.3f}", str(found.queries), verdict
            )
        else:
            table.add_row(Text(str(file)), "", "", "", Text(f"not scored: it {found.fault}", style="yellow"))
    console.print(table)
    flags = [found.flagged for _, found in screening.files if isinstance(found, Score)]
    say(f"{flags.count(True)} of {len(flags)} flagged, with scores above {screening.threshold:.3f}.")


def write_screening(path: Path, screening: Screening) -> None:
    rows = (
        dict.fromkeys(COLUMNS)
        | {"file": str(file), "threshold": screening.threshold}
        | (dict(found) if isinstance(found, Score) else {"reason": f"it {found.fault}"})
        for file, found in screening.files
    )
    write_csv(path, COLUMNS, rows)


def any_flagged(screening: Screening) -> bool:
    """Whether a file was flagged. Raises `InputError` if one that may hold a trigger was not scored."""
    unread = [
        str(found)
        for _, found in screening.files
        if not isinstance(found, Score) and not found.fault.startswith(SOUNDLESS)
    ]
    if unread:
        raise InputError("\n  ".join(["These files were not scored:", *unread]))
    return any(isinstance(found, Score) and found.flagged for _, found in screening.files)
