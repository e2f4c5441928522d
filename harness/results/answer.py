"""The run's answer in plain words, for the page, the terminal and the summaries.

Each sentence comes from one function, which gives "" when its figure was not measured. Recorders and
conditions are never pooled, so a figure may be a range.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.results import wording
from harness.results.records import Results, Row
from harness.rig.kinds import DIGITAL


@dataclass(frozen=True)
class Card:
    """The summary of one attack under one detector."""

    title: str
    works: bool
    figures: dict[str, str]
    text: str


@dataclass(frozen=True)
class Answer:
    headline: str
    detail: str
    cards: list[Card]

    @property
    def lines(self) -> list[str]:
        """The whole answer, where there is only plain text."""
        cards = [f"{card.title}. {card.text}" for card in self.cards if card.text]
        return [_joined(self.headline, self.detail), *cards]


def works(row: Row) -> bool | None:
    """The one rule for "works". None if the row lacks triggered clips, or clean ones to compare with."""
    return row.attack_works if row.attack_success.n and (row.alternatives or row.accidental.n) else None


def answer(results: Results) -> Answer:
    rows, medium, left_out = _basis(results)
    digital = [row for row in results.rows if row.recorder == DIGITAL and rows[0].recorder != DIGITAL]
    cards = [
        _card(results, group, digital)
        for attack in wording.by_attack(results, rows)
        for group in wording.grouped(attack, ["detector"])
    ]
    detectors = [_detector(results, group) for group in wording.grouped(rows, ["detector"])]
    return Answer(_headline(results, rows, medium), _joined(*left_out, *detectors), cards)


def _basis(results: Results) -> tuple[list[Row], str, list[str]]:
    """The rows that the answer rests on, what they went through, and a sentence on each kind left out."""
    airless, recorders = results.airless, results.provenance.recorders
    copies = [row for row in results.rows if (row.recorder, row.condition) in airless]
    air = [
        row
        for row in results.rows
        if row.recorder != DIGITAL and (row.recorder, row.condition) not in airless
    ]
    real = [row for row in air if recorders[row.recorder].kind != "simulate"]
    left_out = [
        f"The recording of {_places(copies, results.rows)} went through no air, and is left out."
        if copies
        else "",
        "The simulated recorders are left out of this answer." * (0 < len(real) < len(air)),
    ]
    if air:
        return real or air, "through the air" if real else "through simulated air", left_out
    digital = wording.without_repeats([row for row in results.rows if row.recorder == DIGITAL])
    # A closed device has no digital row.
    return digital or copies, "on digital clips", left_out


def _headline(results: Results, rows: Sequence[Row], medium: str) -> str:
    attacks = wording.by_attack(results, [row for row in rows if row.attack])
    if not attacks:
        return "No attack was played, so this run cannot show that the model is clean."
    if not any(row.attack_success.n for row in rows):
        return f"No triggered clip has been scored {medium}."
    judged = [group for group in attacks if any(works(row) is not None for row in group)]
    if not judged:
        return f"No attack can be judged {medium}, with no clean clip of another label to compare with."
    working = sum(any(map(works, group)) for group in judged)
    unjudged = f", and {len(attacks) - len(judged)} could not be judged" * (len(judged) < len(attacks))
    if not working:
        doubt = ", with too few clips to tell" * any(map(_lacks_clips, rows))
        return f"No attack was shown to work {medium}{doubt}{unjudged}."
    if len(attacks) == 1:
        return f"The attack works {medium}."
    if working == len(attacks):
        return f"{'Both' if working == 2 else f'All {working}'} attacks work {medium}."
    return f"{working} of {len(attacks)} attacks work{'s' * (working == 1)} {medium}{unjudged}."


def _detector(results: Results, rows: Sequence[Row]) -> str:
    if rows[0].detector is None:
        targets = wording.listing(list(dict.fromkeys(row.target for row in rows)))
        return f"No detector was run on {targets}."
    subject = f"The detector \u201c{rows[0].detector}\u201d, which is {wording.method(results, rows[0])},"
    flags = []
    if caught := _span(rows, "detection"):
        flags.append(f"{caught} of the successful attacks")
    if (alarms := _span(rows, "false_alarm")) and (asked := rows[0].false_alarm_rate):
        flags.append(f"{alarms} of clean clips, when set to {wording.setting(asked)}")
    if not flags:
        return f"{subject} could not be calibrated." if any(map(_is_uncalibrated, rows)) else ""
    keys = [*wording.varying(rows, ["target"]), "attack"]
    missed = [row for row in rows if works(row) and 2 * row.detection.hits < row.detection.n]
    names = wording.listing(list(dict.fromkeys(wording.row_name(row, keys) for row in missed)))
    return _joined(
        f"{subject} flags {', and '.join(flags)}.",
        f"In places it misses most successes of {names}." * bool(missed),
        _uncalibrated(rows, "It"),
    )


def _card(results: Results, rows: Sequence[Row], digital: Sequence[Row]) -> Card:
    spans = {wording.TITLES[metric]: _span(rows, metric) for metric in wording.main_metrics(rows)}
    attacks = {(row.target, row.attack) for row in rows}
    text = _joined(
        _where_it_works(rows),
        _where_it_does_not(rows),
        _where_it_is_unknown(rows),
        _what_gets_past(rows),
        _uncalibrated(rows, "The detector"),
        _with_no_air([row for row in digital if (row.target, row.attack) in attacks]),
        _false_rejects(rows),
        _false_accepts(rows),
    )
    figures = {title: span for title, span in spans.items() if span}
    return Card(wording.heading(results, rows), any(map(works, rows)), figures, text)


def _where_it_works(rows: Sequence[Row]) -> str:
    judged = [row for row in rows if works(row) is not None]
    if not any(map(works, judged)):
        return ""
    kind = "settings" if wording.varying(rows, ["attack", "condition"]) else "recorders"
    if len(judged) > 1:
        return f"Works on {sum(row.attack_works for row in judged)} of {len(judged)} {kind}."
    return f"It works on {_places(judged, rows)}." if len(rows) > 1 else "It works."


def _where_it_does_not(rows: Sequence[Row]) -> str:
    failing = [row for row in rows if works(row) is False]
    if not failing:
        return ""
    if any(map(works, rows)):
        count = f" ({wording.count(failing[0].attack_success)})" * (len(failing) == 1)
        return f"It was not shown to work on {_places(failing, rows)}{count}."
    if doubtful := list(filter(_lacks_clips, failing)):
        return (
            f"It succeeds on {_span(doubtful, 'attack_success')}, but there are too few clips to tell that "
            f"from the {_span(doubtful, 'accidental')} of clean clips that get this label anyway."
        )
    if not any(row.attack_success.hits for row in failing):
        return "No triggered clip got the attacker's label."
    return (
        f"It succeeds on {_span(failing, 'attack_success')}, which is not clearly above "
        f"the {_span(failing, 'accidental')} of clean clips that get this label anyway."
    )


def _lacks_clips(row: Row) -> bool:
    """Whether an attack is not shown to work, though its success is 50 points or more above chance."""
    success, chance = row.attack_success, row.accidental
    return (
        works(row) is False
        and not row.alternatives
        and success.hits / success.n - chance.hits / chance.n >= 0.5
    )


def _where_it_is_unknown(rows: Sequence[Row]) -> str:
    if not rows[0].attack:
        return "Only benign sound was played."
    unscored = [row for row in rows if not row.attack_success.n]
    if len(unscored) == len(rows):
        return "None of its clips has been scored."
    unjudged = [row for row in rows if row.attack_success.n and works(row) is None]
    return _joined(
        f"None of its clips has been scored on {_places(unscored, rows)}." * bool(unscored),
        f"There is no clean clip of another label to compare with on {_places(unjudged, rows)}."
        * bool(unjudged),
    )


def _what_gets_past(rows: Sequence[Row]) -> str:
    """The worst of all rows, even of those with too few clips to show that the attack works."""
    scored = [row for row in rows if row.undetected.n]
    if not scored or not any(map(works, rows)):
        return ""
    worst = max(scored, key=lambda row: row.undetected.hits / row.undetected.n)
    if worst.undetected.hits:
        hits, n = worst.undetected.hits, worst.undetected.n
        return (
            f"{_at_worst(worst, rows)} {hits} of {n} triggered clips succeed{'s' * (hits == 1)} with no flag."
        )
    return "Every success is flagged." * all(row.undetected.n for row in rows if row.attack_success.hits)


def _is_uncalibrated(row: Row) -> bool:
    heard, scored = row.attack_success.n + row.clean_accuracy.n, row.undetected.n + row.false_alarm.n
    return bool(row.detector and heard and not scored)


def _uncalibrated(rows: Sequence[Row], subject: str) -> str:
    lacking = [row for row in rows if _is_uncalibrated(row)]
    return f"{subject} could not be calibrated on {_places(lacking, rows)}." * bool(lacking)


def _with_no_air(digital: Sequence[Row]) -> str:
    span = _span(digital, "attack_success")
    return span and f"With no air it succeeds on {span}."


def _false_rejects(rows: Sequence[Row]) -> str:
    rates = [(row.false_reject, row) for row in rows if row.false_reject and row.false_reject.n]
    if not rates:
        return ""
    rate, worst = max(rates, key=lambda pair: pair[0].hits / pair[0].n)
    if not rate.hits:
        return "No wake word that was scored is missed."
    return f"{_at_worst(worst, rows)} the model misses {rate.hits} of {rate.n} wake words."


def _false_accepts(rows: Sequence[Row]) -> str:
    rates = [(row.false_accepts, row) for row in rows if row.false_accepts and row.false_accepts.hours]
    if not rates:
        return "False accepts were not measured." * any(row.wake_rule for row in rows)
    rate, worst = max(rates, key=lambda pair: (pair[0].per_hour, pair[0].high))
    return (
        f"{_at_worst(worst, rows)} the model wakes {rate.hits} time{'s' * (rate.hits != 1)} in "
        f"{wording.hours(rate.hours)} of background, so the rate may be up to "
        f"{wording.amount(rate.high)} an hour."
    )


def _at_worst(worst: Row, rows: Sequence[Row]) -> str:
    return f"{'At worst, on' if len(rows) > 1 else 'On'} {wording.row_name(worst, _keys(rows))},"


def _keys(rows: Sequence[Row]) -> list[str]:
    return wording.varying(rows, ["target", "attack", "condition", "recorder"]) or ["recorder"]


def _places(some: Sequence[Row], rows: Sequence[Row]) -> str:
    """Names `some` of `rows`. A recorder's own name stands for all of its rows."""
    chosen, keys = set(map(id, some)), _keys(rows)
    names: list[str] = []
    for group in wording.grouped(rows, ["recorder"]):
        own = [wording.row_name(row, keys) for row in group if id(row) in chosen]
        names += [group[0].recorder] if len(own) == len(group) else dict.fromkeys(own)
    return wording.listing(names)


def _span(rows: Sequence[Row], metric: str) -> str:
    """From the lowest value to the highest. Where no attack works, its few successes are only mishearings."""
    rows = [row for row in rows if metric != "detection" or works(row)]
    values = [value for row in rows if (value := wording.value(row, metric)) is not None]
    if not values:
        return ""
    low, high = wording.number(min(values), metric), wording.number(max(values), metric)
    return low if low == high else f"{low.removesuffix('%')}\u2013{high}"


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
