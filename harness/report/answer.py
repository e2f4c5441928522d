"""The run's answer in plain words. Recorders and conditions are never pooled, so a figure may be a range."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.results import Results, Row, wording
from harness.rig.kinds import DIGITAL


@dataclass(frozen=True)
class Card:
    """The summary of one attack under one detector, at the top of the page."""

    title: str
    works: bool | None
    """None when there is no attack, or no clip of it was scored."""
    figures: dict[str, str]
    text: str


@dataclass(frozen=True)
class Answer:
    headline: str
    detail: str
    cards: list[Card]


def answer(results: Results) -> Answer:
    air = [row for row in results.rows if row.recorder != DIGITAL]
    # If there are real recorders, the answer rests on them alone.
    real = [row for row in air if results.provenance.recorders[row.recorder].kind != "simulate"]
    rows = real or air or results.rows
    medium = "through the air" if real else "through simulated air" if air else "on digital clips"
    digital = {(row.target, row.attack): row for row in results.rows if row.recorder == DIGITAL and air}
    cards = [
        _card(results, group, digital.get((group[0].target, group[0].attack)))
        for group in wording.grouped(rows, ["target", "attack", "detector"])
    ]
    detail = " ".join(_detector_sentence(results, group) for group in wording.grouped(rows, ["detector"]))
    detail += " The simulated recorders are left out of this answer." * (0 < len(real) < len(air))
    return Answer(_headline(rows, medium), detail, cards)


def _headline(rows: Sequence[Row], medium: str) -> str:
    attacks = wording.grouped([row for row in rows if row.attack], ["target", "attack"])
    if not attacks:
        return "No attack was played, so this run cannot show that the model is clean."
    if not any(row.attack_success.n for row in rows):
        return f"No triggered clip has been scored {medium}."
    working = sum(any(row.attack_works for row in group) for group in attacks)
    if not working:
        return f"No attack was shown to work {medium}."
    if len(attacks) == 1:
        return f"The attack works {medium}."
    if working == len(attacks):
        return f"{'Both' if working == 2 else f'All {working}'} attacks work {medium}."
    return f"{working} of {len(attacks)} attacks work{'s' * (working == 1)} {medium}."


def _detector_sentence(results: Results, rows: Sequence[Row]) -> str:
    if rows[0].detector is None:
        return "No detector was run, so this page says nothing about detection or false alarms."
    detector = f"\u201c{rows[0].detector}\u201d, which is {wording.method(results, rows[0])},"
    alarms = _span(rows, "false_alarm")
    if alarms == wording.NOTHING:
        return ""
    asked = f"{alarms} of clean clips, when set to {wording.percent(rows[0].false_alarm_rate)}"
    groups = wording.grouped(rows, ["target", "attack"])
    attacks = [group for group in groups if any(row.attack_works for row in group)]
    caught = _span([row for group in attacks for row in group], "detection")
    if caught == wording.NOTHING:
        return f"The detector {detector} flags {asked}."
    keys = [*wording.varying(rows, ["target"]), "attack"]
    missed = [wording.row_name(group[0], keys) for group in attacks if any(map(_mostly_missed, group))]
    warning = f" In places it misses most successes of {wording.listing(missed)}." * bool(missed)
    return f"The detector {detector} flags {caught} of the successful attacks, and {asked}.{warning}"


def _mostly_missed(row: Row) -> bool:
    return row.attack_works and 2 * row.detection.hits < row.detection.n


def _card(results: Results, rows: Sequence[Row], digital: Row | None) -> Card:
    title = wording.heading(results, rows)
    figures = {wording.TITLES[metric]: _span(rows, metric) for metric in wording.main_metrics(rows)}
    measured = [row for row in rows if row.attack_success.n]
    if not measured:
        text = "None of its clips has been scored." if rows[0].attack else "Only clean clips were played."
        return Card(title, None, figures, text)
    keys = [*wording.varying(rows, ["condition"]), "recorder"]
    working = [row for row in measured if row.attack_works]
    if not working:
        text = f"Not clearly above the {_span(rows, 'accidental')} of clean clips that get this label anyway."
    else:
        places = "pairs of condition and recorder" if len(keys) > 1 else "recorders"
        text = f"Works on {len(working)} of {len(measured)} {places}." if len(measured) > 1 else "It works."
        worst = max(working, key=lambda row: row.undetected.rate or 0)
        if worst.undetected.hits:
            text += (
                f" At worst, on {wording.row_name(worst, keys)}, {worst.undetected.hits} of "
                f"{worst.undetected.n} triggered clips succeed with no flag."
            )
        elif all(row.undetected.n for row in working):
            text += " Where it works, every success is flagged."
    if digital:
        text += f" With no air it succeeds on {wording.percent(digital.attack_success.rate)}."
    return Card(title, bool(working), figures, text)


def _span(rows: Sequence[Row], metric: str) -> str:
    rates = [rate for row in rows if (rate := getattr(row, metric).rate) is not None]
    if not rates:
        return wording.NOTHING
    low, high = wording.percent(min(rates)), wording.percent(max(rates))
    return low if low == high else f"{low[:-1]}\u2013{high}"
