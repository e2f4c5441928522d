"""Writes a run's results for its readers, so that no file ever speaks for an earlier run."""

import shutil
from contextlib import suppress
from pathlib import Path

from harness.errors import STOPS, InputError, as_incomplete
from harness.io.storage import code_key, file_digest, key_of, write_text
from harness.report import manifest
from harness.results import ClipRow, Results, read_results, write_clips, write_results
from harness.results.outputs import write_outputs
from harness.run.export import remove_stale
from harness.run.folder import RunFolder


def withdraw(folder: RunFolder, failure: BaseException | None = None) -> None:
    """Mark an earlier run's results incomplete, and put its report out of sight.

    A run does this before anything else, so that no pass is left however it ends, even by `kill -9`. It does
    so again with the `failure` that stopped it, if it can.
    """
    if not folder.exists:
        return
    run, shelf = folder.path, _shelf(folder)
    with folder.opened():
        for name in ("junit.xml", "summary.md"):
            (run / name).unlink(missing_ok=True)
        if written := manifest.written(run):
            shutil.rmtree(shelf, ignore_errors=True)
        for file in written:
            _move(file, shelf / file.relative_to(run))
        try:
            results = read_results(run)
        except InputError:
            return  # There are none, or no reader can open them.
        # Other failures may quote a user's own code, and so a secret.
        why = as_incomplete(failure) if isinstance(failure, STOPS) else "Its error message names the cause."
        state = "has not finished" if failure is None else "stopped"
        results.incomplete = [
            f"The last run {state}, and these figures are from an earlier one." + f" {why}" * bool(failure)
        ]
        results.verdicts = []
        write_results(run, results)
        write_outputs(run, results)


def publish(folder: RunFolder, results: Results, clips: list[ClipRow]) -> None:
    """Write the results and the report. The files that a CI system reads come last."""
    run, shelf = folder.path, _shelf(folder)
    with suppress(InputError):
        remove_stale(run, read_results(run).rows, results.rows)
    write_clips(run, clips)
    write_results(run, results)
    shelved = sorted(file.relative_to(shelf) for file in shelf.rglob("*") if file.is_file())
    drawn = folder.cache / "report-key"
    if drawn.exists() and drawn.read_text() == _report_key(run, shelved):
        for name in shelved:
            _move(shelf / name, run / name)
    else:
        from harness.report import write_report

        write_report(run)
        write_text(drawn, _report_key(run, sorted(file.relative_to(run) for file in manifest.written(run))))
    shutil.rmtree(shelf, ignore_errors=True)
    write_outputs(run, results)


def _shelf(folder: RunFolder) -> Path:
    """Where a withdrawn report waits. Drawing it again would take most of the time of an unchanged rerun."""
    return folder.cache / "report"


def _report_key(run: Path, files: list[Path]) -> str:
    digests = [file_digest(run / name) for name in ("clips.csv", "results.json")]
    return key_of(digests, files, code_key("harness.report"))


def _move(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    file.replace(to)
