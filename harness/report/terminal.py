"""The table that ends a run."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from harness.io.terminal import console, say, warn
from harness.report import contents
from harness.report.table import Cell, Number, shown
from harness.results import Results, Row, Verdict, wording
from harness.results.answer import answer
from harness.results.comparison import Comparison

MAX_FAILURES_SHOWN = 20
MAX_LINES_OF_ANSWER = 25
UNLIMITED_WIDTH = 10_000


def print_table(results: Results) -> None:
    """Print each row's rates, then the notes, the failed gates and what is unfinished."""
    names = [*wording.varying(results.rows, ["condition"]), "recorder"]
    for rows in wording.device_tables(results.rows):
        _print(wording.heading(results, rows), _lines(rows, names))
    has_detection = wording.measured(results.rows, ["detection"])
    detection = " Detection is over the attacks that succeeded." if has_detection else ""
    say(f"\nEach cell: rate, clips counted, [95% interval].{detection}")
    _print_seeds(results)
    for line in (*wording.wake_rules(results), *answer(results).lines[:MAX_LINES_OF_ANSWER]):
        say(wording.one_line(line))
    for note in wording.notes(results):
        warn(note)
    say(wording.one_line(wording.triggers_tried(results)))
    _print_failures(results.failures)
    if gate := wording.gate(results):
        say(gate)
    for reason in results.incomplete:
        warn(f"Incomplete: {reason}")


def print_comparison(comparison: Comparison) -> None:
    _print_failures(comparison.failure_lines)
    for note in comparison.notes:
        say(wording.one_line(note))
    say(comparison.summary)


def _print_failures(failures: Sequence[Verdict | str]) -> None:
    for failure in failures[:MAX_FAILURES_SHOWN]:
        console.print(wording.one_line(f"FAILED {failure}"), style="red", soft_wrap=True)
    if len(failures) > MAX_FAILURES_SHOWN:
        say(f"{len(failures) - MAX_FAILURES_SHOWN} more failures are in the JUnit file.")


def _print_seeds(results: Results) -> None:
    for row, table in contents.seeds_by_device(results):
        names = [heading for heading, cell in table.rows[0].items() if isinstance(cell, str)]
        titles = [wording.TITLES[metric] for metric in wording.main_metrics([row])]
        lines: list[dict[str, Cell]] = [
            {" / ".join(names).capitalize(): " / ".join(str(line[name]) for name in names)}
            | {title: line[title] for title in titles}
            for line in table.rows
        ]
        _print(f"Over the seeds: {wording.heading(results, [row])}", lines)
    if results.over_seeds:
        say("\nEach cell: mean and standard deviation, number of seeds, range.")


def _lines(rows: list[Row], names: list[str]) -> list[dict[str, Cell]]:
    metrics = wording.main_metrics(rows) if rows[0].wake_rule else wording.measured(rows, wording.MAIN_RATES)
    has_words = wording.measured(rows, ["word_error_rate"])
    has_losses = any(row.damaged or row.missing for row in rows)
    return [
        {" / ".join(names).capitalize(): wording.row_name(row, names)}
        | {wording.TITLES[metric]: getattr(row, metric) for metric in metrics}
        | ({"WER": wording.figure(row, "word_error_rate")} if has_words else {})
        | ({"Lost": str(row.damaged + row.missing)} if has_losses else {})
        for row in rows
    ]


def _print(title: str, lines: list[dict[str, Cell]]) -> None:
    """Print a table with no name or number wrapped. In a narrow terminal, intervals get their own line."""
    say("")
    console.print(Text(wording.one_line(title), style="bold"), soft_wrap=True)
    for before_interval in (" ", "\n     "):
        table = Table(*lines[0], box=None, pad_edge=False, header_style="underline")
        for line in lines:
            table.add_row(*(_cell(cell, before_interval) for cell in line.values()))
        width = console.measure(table, options=console.options.update_width(UNLIMITED_WIDTH)).maximum
        if not console.is_terminal or width <= console.width:
            break
    table.width = width
    console.print(table, crop=False)


def _cell(cell: Cell, before_interval: str) -> Text:
    if isinstance(cell, str | Number):
        return Text(wording.one_line(str(cell)))
    if not (parts := shown(cell)):
        return Text(f"{wording.NOTHING:>4}", style="dim")
    return Text.assemble(
        (f"{parts.value:>4}", "bold"), (f" {parts.basis}{before_interval}{parts.interval}", "dim")
    )
