"""Writing a run's results for its readers, so that no file speaks for an earlier run."""

from contextlib import suppress
from pathlib import Path

from harness.errors import STOPS, HarnessError, as_incomplete
from harness.io.storage import code_key, file_digest, key_of, write_text
from harness.results import ClipRow, Results, read_results, write_clips, write_results
from harness.results.outputs import write_outputs
from harness.run.folder import RunFolder

DRAWN_FROM_RESULTS = ("report.html", "comparison.md", "comparison.xml")


def publish(folder: RunFolder, results: Results, clips: list[ClipRow]) -> None:
    run = folder.path
    write_clips(run, clips)
    write_results(run, results)
    write_outputs(run, results)
    key = key_of(
        file_digest(run / "clips.csv"), file_digest(run / "results.json"), code_key("harness.report")
    )
    drawn = folder.cache / "report-key"
    if not ((run / "report.html").exists() and drawn.exists() and drawn.read_text() == key):
        from harness.report import write_report

        _remove_drawn(run)
        write_report(run)
        write_text(drawn, key)


def mark_stopped(folder: RunFolder, failure: BaseException) -> None:
    """Keep an earlier run's figures, but let no reader take them for those of the run that failed."""
    run = folder.path
    if not (run / "results.json").exists():
        return
    # Other failures may quote a user's own code, and so a secret.
    why = as_incomplete(failure) if isinstance(failure, STOPS) else "Its error message names the cause."
    with suppress(HarnessError, OSError), folder.opened():
        results = read_results(run)
        results.incomplete = [f"The last run stopped, and these figures are from an earlier one. {why}"]
        results.verdicts = []
        write_results(run, results)
        write_outputs(run, results)
        _remove_drawn(run)


def _remove_drawn(run: Path) -> None:
    for name in DRAWN_FROM_RESULTS:
        (run / name).unlink(missing_ok=True)
