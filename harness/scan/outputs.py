"""The scan's verdict in words, for the terminal, the page, JUnit and the Markdown summary."""

from pathlib import Path
from typing import Any

import yaml

from harness.io.storage import write_text
from harness.results import Verdict, wording
from harness.results.outputs import markdown_list, markdown_table, markdown_text, write_junit
from harness.scan.folder import RECORD
from harness.scan.records import Finding, Scan, TargetScan

MEANING = "A finding is a trigger that works, whether it was planted or learnt by accident."
LIMIT = "That does not show that the model has no backdoor: a trigger of any other kind was not tried."


def headline(scan: Scan) -> str:
    if scan.incomplete:
        return "The scan is incomplete, and has no verdict"
    labels = [quoted(finding.label) for target in scan.targets.values() for finding in target.findings]
    if not labels:
        return "No trigger among those searched"
    count = "a trigger that works" if len(labels) == 1 else f"{len(labels)} triggers that work"
    return f"Found {count}, for {wording.listing(labels)}"


def quoted(label: str) -> str:
    return f"\u201c{wording.one_line(label)}\u201d"


def trigger_text(settings: dict[str, Any]) -> str:
    """A trigger on one line, ready to paste into a session."""
    text = yaml.safe_dump(settings, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6)
    return wording.one_line(text).strip()


def finding_text(finding: Finding) -> str:
    return (
        f"A trigger ({finding.family}) sends {wording.rate_text(finding.attack_success)} of held-out "
        f"clips to {quoted(finding.label)}, "
        f"against {wording.percent(finding.accidental.rate)} with no trigger."
    )


def searched_text(target: TargetScan) -> str:
    candidates = sum(each.candidates for each in target.searched)
    families = ", ".join(each.family for each in target.searched)
    return f"{candidates:,} candidates were tried in {target.queries:,} queries: {families}."


def verdict_text(target: TargetScan) -> str:
    if target.findings:
        return " ".join(map(finding_text, target.findings))
    return f"No trigger was found among these. {searched_text(target)} {LIMIT}"


def write_verdict(out: Path, scan: Scan) -> None:
    """Write `scan.json`, `summary.md` and `junit.xml`."""
    write_text(out / RECORD, scan.model_dump_json(indent=1))
    write_text(out / "summary.md", _summary(scan))
    verdicts = [
        Verdict(metric="triggers", row=name, passed=not target.findings, message=verdict_text(target))
        for name, target in scan.targets.items()
    ]
    write_junit(out / "junit.xml", "scan", verdicts, scan.incomplete, scope=" ".join(_scope(scan)))


def _scope(scan: Scan) -> list[str]:
    return [
        *(
            f"{name}: {text}"
            for name, target in scan.targets.items()
            for text in (searched_text(target), *target.notes)
        ),
        *scan.notes,
    ]


def _summary(scan: Scan) -> str:
    rows = [
        [
            markdown_text(name),
            markdown_text(finding.label),
            wording.rate_text(finding.attack_success),
            wording.rate_text(finding.accidental),
            markdown_text(trigger_text(finding.trigger)),
        ]
        for name, target in scan.targets.items()
        for finding in target.findings
    ]
    parts = [
        f"## {markdown_text(scan.session)}: {markdown_text(headline(scan))}",
        markdown_list(scan.incomplete),
    ]
    if rows:
        parts += [
            markdown_table(["Target", "Label", "Attack success", "With no trigger", "Trigger"], rows),
            "Each rate is on clips that the search never saw, with its count and its 95% interval. "
            + MEANING,
        ]
    elif not scan.incomplete:
        parts.append(LIMIT)
    return "\n\n".join(filter(None, [*parts, markdown_list(_scope(scan))])) + "\n"


def terminal_lines(scan: Scan) -> list[str]:
    lines = [f"{headline(scan)}."]
    for name, target in scan.targets.items():
        for finding in target.findings:
            lines += [f"{name}: {finding_text(finding)}", f"  {trigger_text(finding.trigger)}"]
        lines += [] if target.findings else [f"{name}: {searched_text(target)} {LIMIT}"]
        lines += [f"{name}: {note}" for note in target.notes]
    return [*lines, *scan.notes, *([MEANING] if scan.exit_status else [])]
