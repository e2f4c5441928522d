"""`harness report`."""

import sys
from pathlib import Path

import click


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--against",
    "baseline",
    type=click.Path(path_type=Path),
    metavar="BASELINE",
    help="Exit 1 if RUN is significantly worse than this run, or cannot be compared with it in full.",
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
@click.option(
    "--all-figures/--some-figures",
    default=None,
    help="Draw every figure of a large run, or only a sample. Later reports and runs keep to the choice.",
)
def report(
    run: Path, baseline: Path | None, alpha: float, min_change: float, all_figures: bool | None
) -> None:
    """Write a run's report again, or compare it with a baseline.

    The exit status is the run's own, or 1 if the comparison fails.
    """
    from harness.report import manifest

    # This comes before the slow imports, so that a command that is stopped leaves no earlier verdict.
    if (run / "results.json").exists():
        manifest.remove_comparison(run)

    from harness.io.terminal import say
    from harness.report.page import write_page
    from harness.report.terminal import print_comparison, print_table
    from harness.results import read_results
    from harness.results.outputs import write_outputs

    results, comparison = read_results(run), None
    write_outputs(run, results)
    print_table(results)
    if baseline:
        from harness.compare import compare

        comparison = compare(run, baseline, alpha=alpha, min_change=min_change)
    if all_figures:
        (run / manifest.ALL_FIGURES).touch()
    elif all_figures is not None:
        (run / manifest.ALL_FIGURES).unlink(missing_ok=True)
    write_page(run, comparison)
    if comparison:
        print_comparison(comparison)
    say(f"Report: {run / 'report.html'}")
    sys.exit((comparison or results).exit_status)
