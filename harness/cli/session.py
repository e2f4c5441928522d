"""The commands that take a session file."""

import sys
from pathlib import Path
from typing import Any

import click

session_argument = click.argument("session", type=click.Path(dir_okay=False, path_type=Path))
out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="RUN",
    help="The run folder. Default: runs/<name> beside the session file.",
)


@click.command()
@session_argument
def check(session: Path) -> None:
    """Validate a session, try its models, and say what it will cost."""
    from harness.run.check import check

    check(session)


@click.command()
@session_argument
@out_option
@click.option("--retake", is_flag=True, help="Write short takes of just the clips that file recorders lack.")
def render(session: Path, out: Path | None, retake: bool) -> None:
    """Write the takes and stop, for playing them elsewhere."""
    from harness.io.terminal import say
    from harness.run import job
    from harness.run.withdraw import default_out

    takes = job.render(session, out or default_out(session), retake=retake)
    for take in takes:
        say(f"{take.playback}  {take.duration_s / 60:.1f} min, {len(take.slots)} clips, {take.condition}")
    say(
        "Play and record these, then use `harness run` with the same --out."
        if takes
        else "No clip is lacking."
    )


@click.command()
@session_argument
@out_option
@click.option("--rehearse", is_flag=True, help="Do about one minute end to end, in RUN/rehearsals.")
@click.option("--unattended", is_flag=True, help="Never wait for a person between conditions.")
@click.option("--retake", is_flag=True, help="Also play again what file recorders lack.")
@click.option("--fresh", is_flag=True, help="Query the models again. Nothing is played again.")
@click.option(
    "--jobs", type=click.IntRange(1, 256), metavar="N", help="Work on N local processes. Grids do by default."
)
@click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
def run(session: Path, out: Path | None, rehearse: bool, **options: Any) -> None:
    """Play, record, align, score and report. Run it again to resume."""
    from harness.run.withdraw import default_out, withdraw

    out, shortened = out or default_out(session), None
    if not rehearse:
        # This comes before the slow imports, so that a command that is stopped leaves no earlier verdict.
        withdraw(out)

    from harness.config.session import load_session
    from harness.io.terminal import say
    from harness.report.terminal import print_table
    from harness.run import job, rehearsal

    if rehearse:
        out, shortened = rehearsal.next_folder(out), rehearsal.shorten(session, load_session(session))
    results = job.run(session, out, job.Options(**options), shortened)
    print_table(results)
    say(f"Report: {out / 'report.html'}")
    sys.exit(results.exit_status)
