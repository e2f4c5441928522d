"""Puts the report together: one page that needs no other file, no network and no script."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import jinja2

from harness.io.storage import write_text
from harness.report import contents, examples, figures, grid, manifest
from harness.report.paper import small_tables
from harness.report.points import points
from harness.report.table import Cell, Number, Table, shown
from harness.results import ClipRow, Rate, Results, read_clips, read_results, wording
from harness.results.answer import answer
from harness.results.comparison import Comparison
from harness.results.outputs import write_comparison

MAX_RESULT_ROWS = 1500
MAX_TABLE_ROWS = 300


def write_page(run: Path, comparison: Comparison | None = None) -> None:
    """Replace the last report in the folder `run`."""
    results, clips = read_results(run), read_clips(run)
    manifest.remove_written(run)
    plotted = points(results)
    grids = grid.grids(results, plotted)
    gallery = figures.Gallery(run, unlimited=(run / manifest.ALL_FIGURES).exists())
    for section, (views, most) in figures.sections(results, clips, plotted, grids).items():
        gallery.add(section, views, most)
    tables = _export_tables(run, results, grids)
    mistakes = examples.mistakes(results, clips)
    page = environment().get_template("report.html")
    html = page.render(
        results=results,
        answer=answer(results),
        notes=wording.notes(results),
        triggers_tried=wording.triggers_tried(results),
        comparison=comparison,
        by_device=_device_tables(results),
        by_seeds=[
            (wording.heading(results, [row]), table) for row, table in contents.seeds_by_device(results)
        ],
        tables=tables,
        gallery=gallery,
        metrics=wording.measured(results.rows, list(wording.TITLES)),
        wake_rules=wording.wake_rules(results),
        mistakes={title: (len(found), examples.choose(run, found)) for title, found in mistakes.items()},
        thresholds={
            (row.target, row.condition, row.recorder, row.detector): row.threshold for row in results.rows
        },
        clip_keys=[*wording.varying(results.rows, ["target", "condition", "detector"]), "recorder"],
        losses=_losses(clips),
    )
    try:
        if comparison:
            write_comparison(run, comparison)
        write_text(run / manifest.PAGE, html)
    except BaseException:
        manifest.remove_comparison(run)
        raise


def _export_tables(run: Path, results: Results, grids: Sequence[grid.Grid]) -> dict[str, Table]:
    """Write each table as CSV, and the small ones that are cut from them as LaTeX."""
    every_table = [
        contents.rates(results, results.rows, wording.ROW_KEYS),
        contents.wakes(results),
        contents.seeds(results),
        contents.calibration(results),
        contents.labels(results),
        contents.twins(results),
        contents.health(results),
        grid.reach(grids),
    ]
    tables = {table.name: table for table in every_table if table.rows}
    whole = {run / "tables" / f"{name}.csv": table for name, table in tables.items()}
    once = contents.rates(results, wording.without_repeats(results.rows), wording.ROW_KEYS)
    small = {run / "tables" / f"{name}.tex": text for name, text in small_tables(tables | {"results": once})}
    manifest.record(run, *whole, *small)
    for path, table in whole.items():
        table.write(path)
    for path, text in small.items():
        write_text(path, text)
    return tables


def _device_tables(results: Results) -> list[tuple[str, Table, int]]:
    """A table for each target, attack and detector, with its heading and how many rows the page shows."""
    groups = wording.device_tables(results.rows)
    keys = [*wording.varying(results.rows, ["condition"]), "recorder"]
    return [
        (wording.heading(results, rows), contents.rates(results, rows, keys), MAX_RESULT_ROWS // len(groups))
        for rows in groups
    ]


def _losses(clips: Sequence[ClipRow]) -> Table:
    """Why clips were lost. A clip counts once, though it has a line for each target and detector."""
    lost = {(clip.condition, clip.clip_id, clip.recorder): clip for clip in clips if clip.status != "ok"}
    counts = Counter((clip.recorder, clip.status, clip.reason or "") for clip in lost.values())
    lines: list[dict[str, Cell]] = [
        {"Recorder": recorder, "Status": status, "Clips": Number(count, "d"), "Reason": reason}
        for (recorder, status, reason), count in counts.most_common()
    ]
    return Table("losses", lines)


def environment(*folders: Path) -> jinja2.Environment:
    """Loads templates from `folders`, and then the report's own, such as `parts.html` and `report.css`."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["rate"] = lambda cell: isinstance(cell, Rate)
    templates.tests["plain_number"] = lambda cell: isinstance(cell, Number)
    templates.filters |= {
        "shown": shown,
        "percent": wording.percent,
        "interval": wording.interval,
        "row_name": wording.row_name,
        # A Windows path splits at either slash.
        "file_name": lambda path: PureWindowsPath(path).name,
        "plain": lambda value: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
    }
    templates.globals["MAX_TABLE_ROWS"] = MAX_TABLE_ROWS
    return templates
