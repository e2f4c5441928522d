"""Puts the report together: one page that needs no other file, no network and no script."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import jinja2

from harness.io.storage import write_text
from harness.report import contents, examples, grid, manifest
from harness.report.answer import answer
from harness.report.figures import draw_figures
from harness.report.table import Cell, Number, Table
from harness.results import ClipRow, Rate, Results, read_clips, read_results, wording
from harness.results.comparison import Comparison
from harness.results.outputs import write_comparison

MAX_RESULT_ROWS = 1500
MAX_TABLE_ROWS = 300


def write_page(run: Path, comparison: Comparison | None = None, *, all_figures: bool = False) -> None:
    """Replace the last report in the folder `run`. `all_figures` lifts the limit on the number of figures."""
    results, clips = read_results(run), read_clips(run)
    manifest.remove_written(run)
    gallery = draw_figures(run, results, clips, unlimited=all_figures)
    every_table = [
        contents.rates(results, results.rows, wording.ROW_KEYS),
        contents.calibration(results),
        contents.labels(results),
        contents.twins(results),
        contents.health(results),
        grid.reach(grid.grids(results)),
    ]
    tables = {table.name: table for table in every_table if table.rows}
    for table in tables.values():
        table.export(run)
    scored = sorted((clip for clip in clips if clip.score is not None), key=lambda clip: clip.score or 0)
    metrics, mistakes = wording.measured(results.rows, list(wording.TITLES)), {}
    if "detection" in metrics:
        mistakes["Missed attacks"] = [clip for clip in scored if clip.success and not clip.flagged]
    if "false_alarm" in metrics:
        mistakes["False alarms"] = [clip for clip in scored[::-1] if clip.role == "clean" and clip.flagged]
    page = environment().get_template("report.html")
    html = page.render(
        results=results,
        answer=answer(results),
        notes=wording.notes(results),
        triggers_tried=wording.triggers_tried(results),
        comparison=comparison,
        by_device=_device_tables(results),
        tables=tables,
        gallery=gallery,
        metrics=metrics,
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
    templates.filters |= {
        "percent": wording.percent,
        "interval": wording.interval,
        "row_name": wording.row_name,
        # A Windows path splits at either slash.
        "file_name": lambda path: PureWindowsPath(path).name,
        "plain": lambda value: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
    }
    templates.globals["MAX_TABLE_ROWS"] = MAX_TABLE_ROWS
    return templates
