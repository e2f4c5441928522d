"""The table that ends a run."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from harness.io.terminal import console, say, warn
from harness.results import Rate, Results, Row, Verdict, wording
from harness.results.comparison import Comparison

MAX_FAILURES_SHOWN = 20
UNLIMITED_WIDTH = 10_000


def print_table(results: Results) -> None:
    """Print each row's rates, then the notes, the failed gates and what is unfinished."""
    names = [*wording.varying(results.rows, ["condition"]), "recorder"]
    for rows in wording.device_tables(results.rows):
        say("")
        console.print(Text(wording.one_line(wording.heading(results, rows)), style="bold"), soft_wrap=True)
        table = _table(rows, names, " ")
        if console.is_terminal and _width(table) > console.width:
            table = _table(rows, names, "\n     ")
        table.width = _width(table)
        console.print(table, crop=False)
    has_detection = wording.measured(results.rows, ["detection"])
    detection = " Detection is over the attacks that succeeded." if has_detection else ""
    say(f"\nEach cell: rate, clips counted, [95% interval].{detection}")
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


def _table(rows: list[Row], names: list[str], before_interval: str) -> Table:
    metrics = wording.measured(rows, wording.MAIN_RATES)
    has_words = any(row.word_error_rate is not None for row in rows)
    has_losses = any(row.damaged or row.missing for row in rows)
    headings = [" / ".join(names).capitalize(), *(wording.TITLES[metric] for metric in metrics)]
    headings += ["WER"] * has_words + ["Lost"] * has_losses
    table = Table(*headings, box=None, pad_edge=False, header_style="underline")
    for row in rows:
        cells = [_cell(getattr(row, metric), before_interval) for metric in metrics]
        cells += [Text(wording.percent(row.word_error_rate, 1))] * has_words
        cells += [Text(str(row.damaged + row.missing))] * has_losses
        table.add_row(Text(wording.one_line(wording.row_name(row, names))), *cells)
    return table


def _width(table: Table) -> int:
    """The least width at which no name or number is wrapped."""
    return console.measure(table, options=console.options.update_width(UNLIMITED_WIDTH)).maximum


def _cell(rate: Rate, before_interval: str) -> Text:
    if not rate.n:
        return Text(f"{wording.NOTHING:>4}", style="dim")
    detail = f" {wording.count(rate)}{before_interval}[{wording.interval(rate)}]"
    return Text.assemble((f"{wording.percent(rate.rate):>4}", "bold"), (detail, "dim"))
