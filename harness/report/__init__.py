"""A run's results for people: the terminal table, the page, and figures and tables for a paper."""

from pathlib import Path


def write_report(run: Path) -> None:
    """Write `report.html`, `figures/` and `tables/` from a run's results, clips and captures."""
    from harness.report.page import write_page

    write_page(run)
