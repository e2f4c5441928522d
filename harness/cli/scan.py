"""`harness scan`: search a model for a trigger that nobody told us about."""

import sys
from pathlib import Path
from typing import Any

import click

from harness.cli.session import session_argument


@click.command()
@session_argument
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The scan's folder. Default: runs/<name>-scan beside the session file.",
)
@click.option(
    "--queries", type=int, default=20_000, show_default=True, help="The most queries to each model."
)
@click.option("--sounds", type=click.Path(path_type=Path), help="Also try the audio files in this folder.")
@click.option("--labels-only", is_flag=True, help="Do not read the model's scores.")
@click.option("--fresh", is_flag=True, help="Drop the stored answers, and start again.")
@click.option("--jobs", type=click.IntRange(1, 256), metavar="N", help="Work on N local processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster.")
def scan(session: Path, out: Path | None, **options: Any) -> None:
    """Search each model for an unknown trigger. Run it again to resume.

    It needs only each target's `model` and benign clips, and exits with 1 if it finds a trigger that works.
    """
    from harness.run.withdraw import locked
    from harness.scan import folder

    out = out or session.parent / "runs" / f"{session.stem}-scan"
    if folder.is_scan_folder(out):
        # This comes before the slow imports, so that a command that is stopped leaves no earlier verdict.
        with locked(out):
            folder.withdraw(out, session)

    from harness.io.terminal import say
    from harness.scan import outputs
    from harness.scan.job import ScanOptions, scan_session

    result = scan_session(session, out, ScanOptions(**options))
    for line in outputs.terminal_lines(result):
        say(line)
    say(f"Page: {out / folder.PAGE}")
    if result.exit_status:
        say(f"To try the findings through the air: harness run {out / folder.FOUND}")
    sys.exit(result.exit_status)
