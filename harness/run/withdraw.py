"""Takes back an earlier run's verdict. It is a run's first step, so it imports nothing that is slow."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from harness.errors import Incomplete
from harness.io.storage import file_digest, key_of, write_text
from harness.report import manifest

FORMAT = 1
"""Of `run.json`."""
SHELF = Path("cache", "report")
"""Where a withdrawn report waits. Drawing it again would take most of the time of an unchanged rerun."""
SHELF_KEY = "drawn-from"


def default_out(session: Path) -> Path:
    """The run folder of a session file, unless another is named."""
    return session.parent / "runs" / session.stem


@contextmanager
def locked(run: Path) -> Iterator[None]:
    """Hold a run folder for writing. The system drops the lock when the process dies."""
    try:
        held = filelock.FileLock(run / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise Incomplete(f"Another `harness` command is using {run}. Wait for it, or change --out.") from None
    with held:
        yield


def withdraw(run: Path, state: str = "has not finished", why: str = "") -> None:
    """Leave no pass in the folder `run`, so that there is none however the new run ends, even by `kill -9`.

    The results are marked incomplete, saying that the last run is in this `state`, and `why`. The files for a
    CI system are deleted, and the report is put on a shelf.
    """
    if not (run / "run.json").exists() or _stored(run / "run.json").get("format", FORMAT) > FORMAT:
        return
    with locked(run):
        for name in ("junit.xml", "summary.md"):
            (run / name).unlink(missing_ok=True)
        drawn_from = _results_key(run)
        if results := _stored(run / "results.json"):
            reason = f"The last run {state}, and these figures are from an earlier one. {why}".strip()
            write_text(run / "results.json", json.dumps(results | {"incomplete": [reason], "verdicts": []}))
        if written := manifest.written(run):
            shutil.rmtree(run / SHELF, ignore_errors=True)
            is_whole = manifest.is_whole(run)
            for file in written:
                _move(file, run / SHELF / file.relative_to(run))
            if is_whole:
                write_text(run / SHELF / SHELF_KEY, drawn_from)


def restore_report(run: Path) -> bool:
    """Empty the shelf. Returns whether its report was drawn from the present results, and so was put back."""
    key = run / SHELF / SHELF_KEY
    if fits := key.exists() and key.read_text() == _results_key(run):
        key.unlink()
        for file in [file for file in (run / SHELF).rglob("*") if file.is_file()]:
            _move(file, run / file.relative_to(run / SHELF))
    shutil.rmtree(run / SHELF, ignore_errors=True)
    return fits


def _stored(path: Path) -> dict:
    """A JSON object, or an empty one if the file is missing or damaged."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _results_key(run: Path) -> str:
    inputs = ("clips.csv", "results.json", manifest.ALL_FIGURES)
    return key_of([file_digest(run / name) for name in inputs if (run / name).exists()])


def _move(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    file.replace(to)
