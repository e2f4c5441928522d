"""Writes a run's results for its readers, so that no file ever speaks for an earlier run."""

from contextlib import suppress
from pathlib import Path

from harness.errors import STOPS, InputError, as_incomplete
from harness.results import ClipRow, Results, read_results, write_clips, write_results
from harness.results.outputs import write_outputs
from harness.run.export import remove_stale
from harness.run.withdraw import restore_report, withdraw


def publish(run: Path, results: Results, clips: list[ClipRow]) -> None:
    """Write the results and the report into the folder `run`. The files that a CI system reads come last."""
    with suppress(InputError):
        remove_stale(run, read_results(run).rows, results.rows)
    write_clips(run, clips)
    write_results(run, results)
    if not restore_report(run):
        from harness.report import write_report

        write_report(run)
    write_outputs(run, results)


def publish_unfinished(run: Path, failure: BaseException | None = None) -> None:
    """Withdraw any earlier results, and tell a CI system that the run is under way or met this `failure`."""
    if failure is None:
        withdraw(run)
    else:
        # Other failures may quote a user's own code, and so a secret.
        why = as_incomplete(failure) if isinstance(failure, STOPS) else "Its error message names the cause."
        withdraw(run, "stopped", str(why))
    with suppress(InputError):
        if (results := read_results(run)).incomplete:
            write_outputs(run, results)
