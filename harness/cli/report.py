"""`harness report`."""

from pathlib import Path

import click


@click.command()
@click.argument("run", type=click.Path(path_type=Path))
def report(run: Path) -> None:
    """Print a run's table and write its report again."""
    from harness.report import write_report
    from harness.report.terminal import print_table
    from harness.results import read_results

    print_table(read_results(run))
    write_report(run)
