"""`harness report`."""

import sys
from pathlib import Path

import click

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("run", type=FOLDER)
@click.option(
    "--against", "baseline", type=FOLDER, help="Exit 1 if RUN is significantly worse than this run."
)
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    show_default=True,
    help="The chance of any false regression, over all rows.",
)
@click.option(
    "--min-change",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Ignore a regression that moves its rate by this fraction or less.",
)
@click.option("--all-figures", is_flag=True, help="Draw every figure of a large run, however long it takes.")
def report(run: Path, baseline: Path | None, alpha: float, min_change: float, all_figures: bool) -> None:
    """Write a run's report again, or compare it with a baseline."""
    from harness.io.terminal import say
    from harness.report.page import write_page
    from harness.report.terminal import print_comparison, print_table
    from harness.results import read_results

    print_table(read_results(run))
    comparison = None
    if baseline:
        from harness.compare import compare, write_comparison

        comparison = compare(run, baseline, alpha=alpha, min_change=min_change)
        print_comparison(comparison)
    write_page(run, comparison, all_figures=all_figures)
    if comparison:
        write_comparison(run, comparison)
    say(f"Report: {run / 'report.html'}")
    sys.exit(comparison.exit_status if comparison else 0)
