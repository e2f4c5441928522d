"""How rates and rows are written, the same in the terminal, the page and the summaries."""

import textwrap
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from harness.results.grid import SeedRow
from harness.results.records import ClipRow, LabelRow, Rate, Results, Row
from harness.results.wakes import FalseAccepts, Latency
from harness.rig.kinds import DIGITAL

T = TypeVar("T")
AnyRow = TypeVar("AnyRow", Row, LabelRow, SeedRow, ClipRow)
Counted = TypeVar("Counted", Row, LabelRow, SeedRow)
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
    "false_reject": "False rejects",
    "false_accepts": "False accepts an hour",
    "latency": "Latency",
}
WAKE_METRICS = ("false_reject", "false_accepts")
MAIN_RATES = ("attack_success", "detection", "false_alarm", "clean_accuracy")
NEED_ATTACK = ("attack_success", "detection", "undetected", "accidental", "auroc", "eer")
NEED_DETECTOR = ("detection", "undetected", "false_alarm", "auroc", "eer")
HIGHER_IS_BETTER = ("detection", "clean_accuracy")
NOTHING = "n/a"
NO_ATTACKS = "With no attacks, a run measures only clean clips, so it cannot show that a model is clean."


class Shown(NamedTuple):
    """A figure in its three parts, as in `94%`, `47/50` and `[84-98]`."""

    value: str
    basis: str
    interval: str


def measured(rows: Sequence[Row], metrics: Sequence[str]) -> list[str]:
    """Those of `metrics` that apply to `rows`, which may have no attack, detector, words or wake word."""
    lacking = [
        *(() if any(row.attack for row in rows) else NEED_ATTACK),
        *(() if any(row.detector for row in rows) else NEED_DETECTOR),
        *(
            name
            for name in ("word_error_rate", "latency", *WAKE_METRICS)
            if all(getattr(row, name) is None for row in rows)
        ),
    ]
    return [metric for metric in metrics if metric not in lacking]


def main_metrics(rows: Sequence[Row]) -> list[str]:
    """The figures to show where there is room for only three, and a wake word's own two."""
    wakes = measured(rows, WAKE_METRICS)
    return measured(rows, MAIN_RATES[:3] if wakes else MAIN_RATES)[:3] + wakes


def value(row: Row, metric: str) -> float | None:
    """One of a row's figures as a plain number."""
    figure = getattr(row, metric)
    if isinstance(figure, FalseAccepts):
        return figure.per_hour
    if isinstance(figure, Latency):
        return figure.median_s
    return figure.rate if isinstance(figure, Rate) else figure


def number(value: float | None, metric: str) -> str:
    """A plain number, rounded as suits its metric."""
    if metric == "false_accepts":
        return amount(value)
    if metric == "auroc":
        return NOTHING if value is None else f"{value:.3f}"
    return percent(value, 1 if metric in ("eer", "word_error_rate") else 0)


def amount(value: float | None) -> str:
    """A number with two significant digits or more, and no exponent."""
    if value is None:
        return NOTHING
    return f"{value:.0f}" if value >= 10 else f"{float(f'{value:.2g}'):f}".rstrip("0").rstrip(".")


def hours(duration: float) -> str:
    return f"{amount(duration)} h" if duration >= 1 else f"{amount(60 * duration)} min"


def setting(fraction: float) -> str:
    """A percentage that the user chose, with all of its digits."""
    return f"{100 * fraction:g}%"


def percent(fraction: float | None, decimals: int = 0) -> str:
    """A percentage that reads 0% or 100% only when it is exactly that."""
    if fraction is None:
        return NOTHING
    while 0 < fraction < 1 and decimals < 4 and round(100 * fraction, decimals) in (0, 100):
        decimals += 1
    return f"{fraction:.{decimals}%}"


def interval(rate: Rate) -> str:
    """The 95% interval in percent. It is never rounded to `0-0` or `100-100`."""
    if rate.low is None or rate.high is None:
        return ""
    low = percent(rate.low) if rate.low > 0.5 else f"{rate.low:.0%}"
    high = percent(rate.high) if rate.high < 0.5 else f"{rate.high:.0%}"
    return f"{low[:-1]}-{high[:-1]}"


def count(rate: Rate) -> str:
    return f"{rate.hits}/{rate.n}"


def shown(figure: Rate | FalseAccepts | None) -> Shown | None:
    """None if there was nothing to measure the figure on."""
    if isinstance(figure, FalseAccepts):
        basis, ends = (
            f"{figure.hits} in {hours(figure.hours)}",
            f"[{amount(figure.low)}-{amount(figure.high)}]",
        )
        return Shown(f"{amount(figure.per_hour)}/h", basis, ends) if figure.hours else None
    return (
        Shown(percent(figure.rate), count(figure), f"[{interval(figure)}]") if figure and figure.n else None
    )


def rate_text(figure: Rate | FalseAccepts | None) -> str:
    """As in `94% (47/50) [84-98]`, or `0.21/h (2 in 9.5 h) [0.025-0.76]`."""
    return "{} ({}) {}".format(*parts) if (parts := shown(figure)) else NOTHING


def figure(row: Row, metric: str) -> str:
    """Any of a row's figures, with what it rests on."""
    found = getattr(row, metric)
    if isinstance(found, Latency):
        return f"{1000 * found.median_s:.0f} ms (90% within {1000 * found.p90_s:.0f} ms)"
    return rate_text(found) if isinstance(found, Rate | FalseAccepts) else number(found, metric)


def row_name(row: Row | SeedRow | ClipRow, keys: Sequence[str] = ROW_KEYS) -> str:
    return " / ".join(name for key in keys if (name := getattr(row, key)) is not None)


def varying(rows: Sequence[AnyRow], keys: Sequence[str] = ROW_KEYS) -> list[str]:
    """The keys that tell these rows apart."""
    return [key for key in keys if len({getattr(row, key) for row in rows}) > 1]


def grouped_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The items that agree on `key`, in order of first appearance."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def grouped(rows: Sequence[AnyRow], keys: Sequence[str]) -> list[list[AnyRow]]:
    return grouped_by(rows, lambda row: tuple(getattr(row, key) for key in keys))


def session_attack(results: Results, row: Row) -> str | None:
    """A row's attack as the session names it, and not as a grid over its trigger does."""
    variant = results.attacks.get(row.target, {}).get(str(row.attack))
    return variant.of if variant else row.attack


def by_attack(results: Results, rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each target and `session_attack`."""
    return grouped_by(rows, lambda row: (row.target, session_attack(results, row)))


def digital_once(rows: Sequence[Counted]) -> list[Counted]:
    """Rows of one target, attack and detector, with `digital` once for all the conditions that it ignores.

    Its condition is then what their names share, such as `seed=1`, or else `any`.
    """
    by_condition = grouped([row for row in rows if row.recorder == DIGITAL], ["condition"])
    ignored = {"condition", "conditions", "place", "detector_file"}
    same = grouped_by(by_condition, lambda own: tuple(row.model_dump_json(exclude=ignored) for row in own))
    if len(same) == len(by_condition):
        return list(rows)
    words, once = {own[0].condition: set(own[0].condition.split()) for own in by_condition}, []
    for group in same:
        first, shared = group[0], set.intersection(*(words[own[0].condition] for own in group))
        name = " ".join(word for word in first[0].condition.split() if word in shared and len(same) > 1)
        if len(group) > 1 and sum(shared <= each for each in words.values()) == len(group):
            once += [row.model_copy(update={"condition": name or "any"}) for row in first]
        else:
            once += [row for own in group for row in own]
    return once + [row for row in rows if row.recorder != DIGITAL]


def device_tables(rows: Sequence[Counted]) -> list[list[Counted]]:
    """The rows of each target, attack and detector."""
    return [digital_once(group) for group in grouped(rows, ["target", "attack", "detector"])]


def without_repeats(rows: Sequence[Counted]) -> list[Counted]:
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
    name = session_attack(results, row) if varying(rows, ["attack"]) else row.attack
    attack = f"attack {name} (to \u201c{row.attack_label}\u201d)" if row.attack else "no attack"
    return f"{row.target}, {attack}, {detector(results, rows)}"


def wake_rules(results: Results) -> list[str]:
    """What counted as one wake, for each target that listens all day."""
    sentences = []
    for target, rule in {row.target: row.wake_rule for row in results.rows if row.wake_rule}.items():
        cause = "its log says so" if rule.threshold is None else f"its score reaches {rule.threshold:g}"
        sentences.append(
            f"The model of {target} wakes for \u201c{rule.label}\u201d when {cause}. "
            f"No other wake counts for {rule.refractory_s:g} s."
        )
    return sentences


def trigger(results: Results, target: str, attack: str) -> str:
    """An attack's trigger and its settings. Empty if the run did not store them, as format 1 does not."""
    spec = results.provenance.attacks.get(target, {}).get(attack, {})
    source = ["from the attacker's loudspeaker"] * (spec.get("source") == "attacker")
    source += ["with no speech"] * (spec.get("speech") is False)
    if "clips" in spec:
        return ", ".join([f"already triggered clips from {spec['clips']}", *source])
    settings = dict(spec.get("trigger", {}))
    kind = settings.pop("python", None) or settings.get("kind")
    settings.pop("kind", None)
    if "onset_s" in settings:
        settings.pop("position", None)
    settings |= settings.pop("args", {})
    parts = [
        f"{key} {value:g}" if type(value) is float else f"{key} {value}" for key, value in settings.items()
    ]
    return ", ".join([textwrap.shorten(", ".join(filter(None, [kind, *parts])), 200), *source])


def triggers_tried(results: Results) -> str:
    """Names the triggers that the model was asked about, and says that a run tells nothing of any other."""
    names = []
    for rows in by_attack(results, [row for row in results.rows if row.attack_success.n]):
        row, variants = rows[0], results.attacks.get(rows[0].target, {})
        first, *others = dict.fromkeys(str(row.attack) for row in rows)
        settings = trigger(results, row.target, first)
        if others:
            places = [each.removeprefix(variants[each].of).strip() for each in others]
            settings += f"; and with {listing(places, 12)}"
        name = f"{session_attack(results, row)} on {row.target}, to \u201c{row.attack_label}\u201d"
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
    copies = [
        f"{heard.recorder}: {heard.recording.rpartition('/')[2]} is the playback itself, and went through "
        "no air. A real recording replaces it."
        for heard in results.health
        if heard.no_air
    ]
    return [*results.notes, *dict.fromkeys(copies)] + [
        f"{listing(names)}: {note}" for note, names in concerned.items()
    ]


def one_line(text: str) -> str:
    """Text with a space in place of each line break or control character, which XML and LaTeX cannot hold."""
    return (
        text
        if text.isprintable()
        else "".join(character if character.isprintable() else " " for character in text)
    )


def listing(names: Sequence[str], most: int = 4) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
