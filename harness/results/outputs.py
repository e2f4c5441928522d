"""What a CI system reads: JUnit XML and a Markdown summary."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

from harness.io.storage import write_text
from harness.results import wording
from harness.results.answer import answer
from harness.results.comparison import Comparison
from harness.results.records import Results, Verdict

SUMMARY_RATES = (
    "attack_success",
    "detection",
    "undetected",
    "false_alarm",
    "clean_accuracy",
    *wording.WAKE_METRICS,
)
# GitHub refuses a job summary above 1 MiB.
MAX_LINES = 500
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
STATES = {0: "passed", 1: "failed", 3: "incomplete"}


def write_outputs(run: Path, results: Results) -> None:
    """Write `junit.xml` and `summary.md`."""
    scope = "\n".join([*answer(results).lines, wording.triggers_tried(results)])
    write_junit(run / "junit.xml", "expect", results.verdicts, results.incomplete, scope)
    write_text(run / "summary.md", _summary(results))


def write_comparison(run: Path, comparison: Comparison) -> None:
    """Write `comparison.xml` (JUnit) and `comparison.md`."""
    scope = "\n".join([comparison.triggers_tried, *comparison.notes])
    write_junit(run / "comparison.xml", "baseline", comparison.verdicts, comparison.incomplete, scope)
    parts = [
        f"## {markdown_text(comparison.summary)}",
        markdown_text(comparison.triggers_tried),
        markdown_list(comparison.failure_lines + comparison.notes),
    ]
    write_text(run / "comparison.md", "\n\n".join(filter(None, parts)) + "\n")


def write_junit(
    path: Path, suite_name: str, verdicts: Sequence[Verdict], incomplete: Sequence[str], scope: str = ""
) -> None:
    """Write a test for each verdict, and one more that is an error if there are reasons in `incomplete`.

    No test of an incomplete run passes: the verdicts that did not fail are skipped. `scope` says what was
    tried and what was not, and is the output of the first test.
    """
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=f"ota-harness {suite_name}")

    def add(classname: str, name: str, outcome: str, lines: Sequence[str]) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=classname, name=name)
        attributes = {} if outcome == "system-out" else {"message": lines[0]}
        ElementTree.SubElement(case, outcome, attributes).text = "\n".join(filter(None, lines))

    add(suite_name, "the run is complete", "error" if incomplete else "system-out", incomplete or [scope])
    for verdict in verdicts:
        test = f"{suite_name}.{verdict.metric}", verdict.row
        if not verdict.passed:
            add(*test, "failure", [verdict.message])
        elif incomplete:
            add(*test, "skipped", ["Not judged, because the run is incomplete."])
        else:
            add(*test, "system-out", [verdict.message])
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {count: str(len(suite.findall(found))) for count, found in counted.items()}
    ElementTree.indent(root)
    document = NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n')


def markdown_text(text: str) -> str:
    """Keep users' text from becoming a link, a tag, emphasis or a new table cell."""
    return re.sub(r"([\\`*_\[\]<>|~&$#@!]|:(?=//)|(?<=www)\.)", r"\\\1", wording.one_line(text))


def markdown_list(items: Iterable[str]) -> str:
    """A list of plain-text items, cut short if it is too long for a job summary."""
    return _capped([f"- {markdown_text(item)}" for item in items])


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of cells that are Markdown already. Users' text must go through `markdown_text` first."""
    return _capped([f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *rows)])


def _capped(lines: list[str]) -> str:
    more = [f"\n{len(lines) - MAX_LINES} more lines are in report.html."] if len(lines) > MAX_LINES else []
    return "\n".join(lines[:MAX_LINES] + more)


def _summary(results: Results) -> str:
    keys = wording.varying(results.rows) or ["recorder"]
    metrics = wording.measured(results.rows, SUMMARY_RATES)
    table = markdown_table(
        [" / ".join(keys).capitalize(), *(wording.TITLES[metric] for metric in metrics)],
        (
            [markdown_text(wording.row_name(row, keys))] + [wording.figure(row, metric) for metric in metrics]
            for row in wording.without_repeats(results.rows)
        ),
    )
    is_judged = results.verdicts or results.incomplete
    state = STATES[results.exit_status] if is_judged else "finished, with no gate"
    parts = [
        f"## {markdown_text(Path(results.provenance.session).name)}: {state}",
        markdown_list(f"Incomplete: {reason}" for reason in results.incomplete),
        wording.gate(results),
        markdown_list(map(str, results.failures)),
        markdown_list(answer(results).lines),
        markdown_text(wording.triggers_tried(results)),
        table,
        "Each cell is the rate, the clips counted and the 95% interval.",
        markdown_list(wording.detectors(results) + wording.wake_rules(results) + wording.notes(results)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
