"""Cuts the page's tables into small ones for a paper, one for each question."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.report.grid import VERDICTS
from harness.report.latex import latex_table
from harness.report.table import Cell, Table

PLACE = ("Condition", "Recorder")
ATTACK = ("Target", "Attack")
DETECTOR = ("Detector", "Method", "Reads")
IN_TITLE = {
    "Attack": "attack {}",
    "Detector": "detector {}",
    "Reads": "reading {}",
    "Its twin": "twin {}",
    "Axis": "by {}",
}
MAIN = (
    "Attack success",
    "Detection",
    "False alarms",
    "False rejects",
    "False accepts an hour",
    "Clean accuracy",
)


@dataclass(frozen=True)
class Question:
    text: str
    table: str
    """The page's table that answers it."""
    answers: tuple[str, ...]
    """The columns to show: the first `most` of them that the table has."""
    panels: tuple[str, ...] = ("Target",)
    """The columns that divide the table into titled parts."""
    names: tuple[str, ...] = PLACE
    """The columns that name a row together."""
    most: int = 5


QUESTIONS = {
    "results": Question(
        "Does the attack work, and is it caught?", "results", MAIN, ATTACK + DETECTOR, most=3
    ),
    "attack": Question("Does the attack beat chance?", "results", ("Attack success", "Accidental"), ATTACK),
    "accuracy": Question("Does the model still work?", "results", ("Clean accuracy", "Word error rate")),
    "detection": Question(
        "What gets past the detector, and at what cost?",
        "results",
        ("Undetected", "AUROC", "EER", "Queries"),
        ATTACK + DETECTOR,
    ),
    "wake-word": Question("How often does it err?", "results", ("False rejects", "False accepts an hour")),
    "latency": Question(
        "How soon after the wake word does it wake?",
        "wakes",
        ("Latency, median (s)", "Latency, 90th percentile (s)", "Wakes timed"),
    ),
    "operating-point": Question(
        "What does a limit on false accepts cost?",
        "wakes",
        ("Allowed an hour", "Threshold there", "False rejects there"),
    ),
    "seeds": Question("How much depends on the seed?", "seeds", MAIN, ATTACK + DETECTOR, most=3),
    "reach": Question(
        "Where does the attack stop working?",
        "reach",
        tuple(VERDICTS.values()),
        (*ATTACK, "Axis"),
        ("Setting",),
    ),
    "calibration": Question(
        "Must the detector be fitted through the recorder?",
        "calibration",
        ("Detection, own", "Detection, digital", "False alarms, own", "False alarms, digital"),
        ATTACK + DETECTOR,
    ),
    "labels": Question(
        "Which labels suffer?",
        "labels",
        ("Clean accuracy", "False alarms"),
        ("Target", "Detector", *PLACE),
        ("Label",),
    ),
    "twins": Question(
        "Does the twin match its room?",
        "twins",
        ("Room", "Twin"),
        (*ATTACK, *DETECTOR, *PLACE, "Its twin"),
        ("Figure",),
    ),
    "health": Question(
        "How good were the recordings?",
        "health",
        ("OK", "Damaged", "SNR (dB)", "Level (dB)", "Drift (ppm)"),
        names=(*PLACE, "Take"),
    ),
}


def small_tables(tables: Mapping[str, Table]) -> Iterator[tuple[str, str]]:
    """The name and the LaTeX source of each table that the run has the figures for."""
    for name, question in QUESTIONS.items():
        rows = tables[question.table].rows if question.table in tables else []
        rows = [row for row in rows if any(row.get(each) for each in question.answers)]
        if rows:
            yield name, latex_table(question.text, _panels(question, rows))


def _panels(question: Question, rows: list[dict[str, Cell]]) -> dict[str, list[dict[str, Cell]]]:
    answers = [heading for heading in question.answers if heading in rows[0]][: question.most]
    names = [heading for heading in question.names if heading in rows[0]]
    names = [
        heading for heading in names if heading != "Condition" or len({str(row[heading]) for row in rows}) > 1
    ]
    panels: dict[str, dict[str, dict[str, Cell]]] = {}
    for row in rows:
        title = ", ".join(
            IN_TITLE.get(each, "{}").format(row[each]) for each in question.panels if row.get(each)
        )
        name = " / ".join(str(row[heading]) for heading in names)
        # A row comes again under each attack or detector that the question does not ask about.
        line = {" / ".join(names).capitalize(): name} | {heading: row[heading] for heading in answers}
        panels.setdefault(title, {}).setdefault(repr(line), line)
    return {title: list(lines.values()) for title, lines in panels.items()}
