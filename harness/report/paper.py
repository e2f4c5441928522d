"""Cuts the page's tables into small ones for a paper, one for each question."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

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
RATES = "Each cell is the rate, the clips counted and the 95% interval."


@dataclass(frozen=True)
class Question:
    name: str
    text: str
    table: str
    """The page's table that answers it."""
    panels: tuple[str, ...]
    """The columns that divide the table into titled parts."""
    names: tuple[str, ...]
    """The columns that name a row together."""
    answers: tuple[str, ...]
    """The columns to show, as far as the table has them. It needs one of the first `needs`."""
    needs: int = 1
    most: int = 5


MAIN = ("Attack success", "Detection", "False alarms", "False rejects", "Clean accuracy")
QUESTIONS = (
    Question(
        "results",
        f"Does the attack work, and is it caught? {RATES}",
        "results",
        ATTACK + DETECTOR,
        PLACE,
        MAIN,
        5,
        3,
    ),
    Question(
        "attack",
        f"Does the attack beat chance? {RATES}",
        "results",
        ATTACK,
        PLACE,
        ("Attack success", "Accidental"),
    ),
    Question(
        "accuracy",
        f"Does the model still work? {RATES}",
        "results",
        ("Target",),
        PLACE,
        ("Clean accuracy", "Word error rate"),
    ),
    Question(
        "detection",
        f"What gets past the detector, and at what cost? {RATES}",
        "results",
        ATTACK + DETECTOR,
        PLACE,
        ("Undetected", "AUROC", "EER", "Queries"),
    ),
    Question(
        "wake-word",
        f"How often does the wake word err? {RATES}",
        "results",
        ("Target",),
        PLACE,
        ("False rejects", "False accepts an hour"),
    ),
    Question(
        "latency",
        "How soon after the wake word does the model wake?",
        "wakes",
        ("Target",),
        PLACE,
        ("Latency, median (s)", "Latency, 90th percentile (s)", "Wakes timed"),
    ),
    Question(
        "operating-point",
        f"What does a limit on false accepts cost? {RATES}",
        "wakes",
        ("Target",),
        PLACE,
        ("False rejects there", "Allowed an hour", "Threshold there"),
    ),
    Question(
        "seeds",
        "How much depends on the seed? Each cell is the mean, its standard deviation and range.",
        "seeds",
        ATTACK + DETECTOR,
        PLACE,
        MAIN,
        5,
        3,
    ),
    Question(
        "reach",
        "Where does the attack stop working?",
        "reach",
        (*ATTACK, "Axis"),
        ("Setting",),
        ("Works at", "Works for some seeds at", "Not shown to work at"),
    ),
    Question(
        "calibration",
        f"Must the detector be fitted through the recorder? {RATES}",
        "calibration",
        ATTACK + DETECTOR,
        PLACE,
        ("Detection, own", "Detection, digital", "False alarms, own", "False alarms, digital"),
        4,
    ),
    Question(
        "labels",
        f"Which labels suffer? {RATES}",
        "labels",
        ("Target", "Detector", *PLACE),
        ("Label",),
        ("Clean accuracy", "False alarms"),
    ),
    Question(
        "twins",
        f"Does the twin match its room? {RATES}",
        "twins",
        (*ATTACK, *DETECTOR, *PLACE, "Its twin"),
        ("Figure",),
        ("Room", "Twin"),
    ),
    Question(
        "health",
        "How good were the recordings?",
        "health",
        (),
        (*PLACE, "Take"),
        ("OK", "Damaged", "SNR (dB)", "Level (dB)", "Drift (ppm)"),
    ),
)


def small_tables(tables: Mapping[str, Table]) -> Iterator[tuple[str, str]]:
    """The name and the LaTeX source of each table that the run has the figures for."""
    for question in QUESTIONS:
        rows = tables[question.table].rows if question.table in tables else []
        rows = [row for row in rows if any(row.get(each) for each in question.answers[: question.needs])]
        if rows:
            yield question.name, latex_table(question.text, _panels(question, rows))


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
