"""How rates and rows are written, the same in the terminal, the page and the summaries."""

import textwrap
from collections.abc import Sequence
from typing import TypeVar

from harness.results.records import ClipRow, LabelRow, Rate, Results, Row
from harness.rig.kinds import DIGITAL

AnyRow = TypeVar("AnyRow", Row, LabelRow, ClipRow)
ROW_KEYS = ("target", "condition", "recorder", "detector", "attack")
TITLES = {
    "attack_success": "Attack success",
    "detection": "Detection",
    "undetected": "Undetected",
    "false_alarm": "False alarms",
    "clean_accuracy": "Clean accuracy",
    "accidental": "Accidental",
    "auroc": "AUROC",
    "eer": "EER",
    "word_error_rate": "Word error rate",
}
MAIN_RATES = ("attack_success", "detection", "false_alarm", "clean_accuracy")
NEED_ATTACK = ("attack_success", "detection", "undetected", "accidental", "auroc", "eer")
NEED_DETECTOR = ("detection", "undetected", "false_alarm", "auroc", "eer")
HIGHER_IS_BETTER = ("detection", "clean_accuracy")
NOTHING = "n/a"
NO_ATTACKS = "With no attacks, a run measures only clean clips, so it cannot show that a model is clean."


def measured(rows: Sequence[Row], metrics: Sequence[str]) -> list[str]:
    """Those of `metrics` that apply to `rows`, which may have no attack or no detector."""
    lacking = () if any(row.attack for row in rows) else NEED_ATTACK
    unscored = () if any(row.detector for row in rows) else NEED_DETECTOR
    return [metric for metric in metrics if metric not in lacking + unscored]


def main_metrics(rows: Sequence[Row]) -> list[str]:
    """The rates to show where there is room for only three."""
    return measured(rows, MAIN_RATES)[:3]


def percent(fraction: float | None, decimals: int = 0) -> str:
    """A percentage that reads 0% or 100% only when it is exactly that."""
    if fraction is None:
        return NOTHING
    while 0 < fraction < 1 and decimals < 4 and round(100 * fraction, decimals) in (0, 100):
        decimals += 1
    return f"{fraction:.{decimals}%}"


def interval(rate: Rate) -> str:
    return "" if rate.low is None or rate.high is None else f"{100 * rate.low:.0f}-{100 * rate.high:.0f}"


def count(rate: Rate) -> str:
    return f"{rate.hits}/{rate.n}"


def rate_text(rate: Rate) -> str:
    """As in `94% (47/50) [84-98]`."""
    return f"{percent(rate.rate)} ({count(rate)}) [{interval(rate)}]" if rate.n else NOTHING


def row_name(row: Row, keys: Sequence[str] = ROW_KEYS) -> str:
    return " / ".join(name for key in keys if (name := getattr(row, key)) is not None)


def varying(rows: Sequence[AnyRow], keys: Sequence[str] = ROW_KEYS) -> list[str]:
    """The keys that tell these rows apart."""
    return [key for key in keys if len({getattr(row, key) for row in rows}) > 1]


def grouped(rows: Sequence[AnyRow], keys: Sequence[str]) -> list[list[AnyRow]]:
    """The rows that agree on `keys`, in order of first appearance."""
    groups: dict[tuple[str | None, ...], list[AnyRow]] = {}
    for row in rows:
        groups.setdefault(tuple(getattr(row, key) for key in keys), []).append(row)
    return list(groups.values())


def device_tables(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each target, attack and detector, with `digital` once if it is the same everywhere."""
    tables = []
    for group in grouped(rows, ["target", "attack", "detector"]):
        digital = [row.model_copy(update={"condition": "any"}) for row in group if row.recorder == DIGITAL]
        if len(digital) > 1 and all(row == digital[0] for row in digital):
            group = [digital[0], *(row for row in group if row.recorder != DIGITAL)]
        tables.append(group)
    return tables


def without_repeats(rows: Sequence[Row]) -> list[Row]:
    return [row for table in device_tables(rows) for row in table]


def method(results: Results, row: Row) -> str:
    """The title of a row's detector, such as "STEP as published". Its name in the session may be anything."""
    return str(results.provenance.detectors[str(row.detector)].get("title", row.detector))


def reads(rows: Sequence[Row]) -> str:
    return "scores" if any(row.reads_scores for row in rows) else "labels only"


def detector(results: Results, rows: Sequence[Row]) -> str:
    """The detector that `rows` share, as in `detector paper: STEP as published, reading labels only`."""
    if rows[0].detector is None:
        return "no detector"
    return f"detector {rows[0].detector}: {method(results, rows[0])}, reading {reads(rows)}"


def detectors(results: Results) -> list[str]:
    """A sentence for each target and detector, since a detector may get scores from only some models."""
    groups = grouped(results.rows, ["target", "detector"])
    return [f"{rows[0].target} was tested with {detector(results, rows)}." for rows in groups]


def heading(results: Results, rows: Sequence[Row]) -> str:
    """The target, attack and detector that `rows` share."""
    row = rows[0]
    attack = f"attack {row.attack} (to \u201c{row.attack_label}\u201d)" if row.attack else "no attack"
    return f"{row.target}, {attack}, {detector(results, rows)}"


def trigger(results: Results, target: str, attack: str) -> str:
    """An attack's trigger and its settings. Empty if the run did not store them, as format 1 does not."""
    spec = results.provenance.attacks.get(target, {}).get(attack, {})
    if "clips" in spec:
        return f"already triggered clips from {spec['clips']}"
    settings = dict(spec.get("trigger", {}))
    kind = settings.pop("python", None) or settings.get("kind")
    settings.pop("kind", None)
    settings |= settings.pop("args", {})
    parts = [
        f"{key} {value:g}" if type(value) is float else f"{key} {value}" for key, value in settings.items()
    ]
    return textwrap.shorten(", ".join(filter(None, [kind, *parts])), 200)


def triggers_tried(results: Results) -> str:
    """Names the triggers that the model was asked about, and says that a run tells nothing of any other."""
    names = []
    for row, *_ in grouped([row for row in results.rows if row.attack_success.n], ["target", "attack"]):
        settings = trigger(results, row.target, str(row.attack))
        name = f"{row.attack} on {row.target}, to \u201c{row.attack_label}\u201d"
        names.append(f"{name} ({settings})" if settings else name)
    tried = f"Triggers tried: {'; '.join(names)}. No other trigger" if names else "No trigger"
    return (
        f"{tried} was tried, so the model may hold a backdoor that this run did not test. "
        "The command \u201charness scan\u201d searches for unknown triggers."
    )


def gate(results: Results) -> str:
    """How the run's checks went. An incomplete run can only fail them."""
    total, failed = len(results.verdicts), len(results.failures)
    if not results.incomplete:
        return f"{total - failed} of {total} checks passed." if total else ""
    return f"{failed} of {total} checks failed so far." if failed else ""


def notes(results: Results) -> list[str]:
    """The run's notes, and then each distinct note on a row, led by the rows that have it."""
    keys = varying(results.rows) or ["recorder"]
    concerned: dict[str, list[str]] = {}
    for row in without_repeats(results.rows):
        for note in row.notes:
            concerned.setdefault(note, []).append(row_name(row, keys))
    return results.notes + [f"{listing(names)}: {note}" for note, names in concerned.items()]


def one_line(text: str) -> str:
    """Text with a space in place of each line break or control character, which XML and LaTeX cannot hold."""
    return "".join(character if character.isprintable() else " " for character in text)


def listing(names: Sequence[str], most: int = 4) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
