"""What a CI system reads: JUnit XML and a Markdown summary."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree

from harness.io.storage import write_text
from harness.results import wording
from harness.results.records import Results, Verdict

SUMMARY_RATES = ("attack_success", "detection", "undetected", "false_alarm", "clean_accuracy")
# GitHub refuses a job summary above 1 MiB.
MAX_LINES = 500
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
STATES = {0: "passed", 1: "failed", 3: "incomplete"}


def write_outputs(run: Path, results: Results) -> None:
    """Write `junit.xml` and `summary.md`."""
    write_junit(run / "junit.xml", "expect", results.verdicts, results.incomplete)
    write_text(run / "summary.md", _summary(results))


def write_junit(path: Path, suite_name: str, verdicts: Sequence[Verdict], incomplete: Sequence[str]) -> None:
    """One test for each verdict, and one that is an error while the run is unfinished."""
    root = ElementTree.Element("testsuites")
    counts = {
        "tests": str(len(verdicts) + 1),
        "failures": str(sum(not verdict.passed for verdict in verdicts)),
        "errors": str(int(bool(incomplete))),
    }
    suite = ElementTree.SubElement(root, "testsuite", counts, name=f"ota-harness {suite_name}")
    finished = ElementTree.SubElement(suite, "testcase", classname=suite_name, name="the run is complete")
    if incomplete:
        ElementTree.SubElement(finished, "error", message=incomplete[0]).text = "\n".join(incomplete)
    for verdict in verdicts:
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"{suite_name}.{verdict.metric}", name=verdict.row
        )
        if verdict.passed:
            ElementTree.SubElement(case, "system-out").text = verdict.message
        else:
            ElementTree.SubElement(case, "failure", message=verdict.message).text = verdict.message
    ElementTree.indent(root)
    document = NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n')


def markdown_text(text: str) -> str:
    """Keep users' text from becoming a link, a tag, emphasis or a new table cell."""
    return re.sub(r"([\\`*_\[\]<>|~&$#@!]|:(?=//)|(?<=www)\.)", r"\\\1", wording.one_line(text))


def markdown_list(items: Iterable[str]) -> str:
    return _capped([f"- {markdown_text(item)}" for item in items])


def _capped(lines: list[str]) -> str:
    more = [f"\n{len(lines) - MAX_LINES} more lines are in report.html."] if len(lines) > MAX_LINES else []
    return "\n".join(lines[:MAX_LINES] + more)


def _summary(results: Results) -> str:
    keys = wording.varying(results.rows) or ["recorder"]
    lines = [
        [" / ".join(keys).capitalize(), *(wording.TITLES[metric] for metric in SUMMARY_RATES)],
        ["---"] * (1 + len(SUMMARY_RATES)),
        *(
            [markdown_text(wording.row_name(row, keys))]
            + [wording.rate_text(getattr(row, metric)) for metric in SUMMARY_RATES]
            for row in wording.without_repeats(results.rows)
        ),
    ]
    failed = [verdict for verdict in results.verdicts if not verdict.passed]
    state = (
        STATES[results.exit_status] if results.verdicts or results.incomplete else "finished, with no gate"
    )
    parts = [
        f"## {markdown_text(Path(results.provenance.session).name)}: {state}",
        markdown_list(f"Incomplete: {reason}" for reason in results.incomplete),
        f"{len(results.verdicts) - len(failed)} of {len(results.verdicts)} checks passed."
        * bool(results.verdicts),
        markdown_list(f"{verdict.row}: {verdict.message}" for verdict in failed),
        _capped([f"| {' | '.join(cells)} |" for cells in lines]),
        "Each cell is the rate, the clips counted and the 95% interval.",
        markdown_list(wording.notes(results)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
