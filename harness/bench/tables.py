"""The paper's tables as Markdown, with our figures beside the published ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from harness.bench import published
from harness.bench.figures import Line
from harness.bench.plan import NO_ATTACK
from harness.results.outputs import markdown_text
from harness.rig.kinds import DIGITAL
from step import METHODS

ABSENT = "-"
LEGEND = """# Bench tables

Written by `harness lab bench`. Figures are in percent, with 95% intervals in square brackets and the STEP
paper's figure in round ones. Channels other than `digital` are simulated. A mean's interval treats its
victims as fixed and independent. A figure that rests on fewer than ten successful attacks has no interval.
"""


def paper_tables(rows: list[Line], evasive: set[str]) -> str:
    """The page for the lines of details.csv in `rows`. The attacks in `evasive` get a table apart."""
    attacked = [row for row in rows if row["attack"] not in {NO_ATTACK, *evasive}]
    sections = {"Table II: attacks": _attacks(_where(attacked, channel=DIGITAL))}
    for (task, model, channel), group in _grouped(attacked, "task", "model", "channel").items():
        main = (task, model) == published.MAIN and channel == DIGITAL
        for metric, table in (("auroc", "Table III"), ("eer", "Table IV")):
            title = (
                f"{table} and ablation: " * main
                + f"{metric.upper()}, {model} on {task}, {markdown_text(channel)}"
            )
            sections[title] = _by_attack(group, metric, published.BY_DETECTOR[metric] if main else {})
    sections["Table V and verification: means over attacks"] = _by_victim(attacked, published.BY_VICTIM)
    sections["Verification, one speaker at a time"] = _each_speaker(attacked)
    sections["At the threshold"] = _at_threshold(attacked)
    sections["Unpoisoned models"] = _at_threshold(_where(rows, attack=NO_ATTACK))
    sections["Evasive triggers"] = _by_victim([row for row in rows if row["attack"] in evasive], {})
    return LEGEND + "".join(f"\n## {title}\n\n{table}" for title, table in sections.items() if table)


def _attacks(rows: list[Line]) -> str:
    lines = []
    for (task, model, attack), group in _grouped(rows, "task", "model", "attack").items():
        seeds = [same[0] for same in _grouped(group, "seed").values()]
        drop = 100 * np.mean([row["unpoisoned_accuracy"] - row["accuracy"] for row in seeds])
        theirs = attack if (task, model) == published.MAIN else ""
        success = _beside(_rate(seeds, "attack_success"), published.ATTACK_SUCCESS.get(theirs))
        dropped = _beside(f"{drop:.1f}", published.ACCURACY_DROP.get(theirs))
        lines.append([task, model, markdown_text(attack), success, _rate(seeds, "accuracy"), dropped])
    return _markdown(["Task", "Model", "Attack", "Attack success", "Accuracy", "Drop"], lines)


def _by_attack(rows: list[Line], metric: str, theirs: dict[str, dict[str, float | None]]) -> str:
    attacks = [attack for (attack,) in _grouped(rows, "attack")]
    lines = []
    for (detector,), group in _grouped(rows, "detector").items():
        figures = theirs.get(detector, {})
        cells = [_beside(_percent(_where(group, attack=name), metric), figures.get(name)) for name in attacks]
        lines.append([_title(detector), *cells, _beside(_mean(group, metric), figures.get("mean"))])
    return _markdown(["Detector", *map(markdown_text, attacks), "Mean"], lines)


def _by_victim(rows: list[Line], by_victim: Mapping[tuple, tuple[float, float]]) -> str:
    lines = []
    for keys, group in _grouped(rows, "task", "model", "channel", "detector").items():
        task, model, channel, detector = keys
        theirs = by_victim.get((task, model, detector)) if channel == DIGITAL else None
        means = zip(("auroc", "eer"), theirs or (None, None), strict=True)
        cells = [_beside(_mean(group, metric), figure) for metric, figure in means]
        lines.append(
            [*_named(*keys), *cells, _percent(group, "attack_success"), _percent(group, "detection")]
        )
    header = ["Task", "Model", "Channel", "Detector", "AUROC", "EER", "Attack success", "Detection"]
    return _markdown(header, lines)


def _each_speaker(rows: list[Line]) -> str:
    rows = [row for row in rows if row.get("unpoisoned_attack_success") is not None]
    figures = {
        "Speakers broken into": "attack_success",
        "Before poisoning": "unpoisoned_attack_success",
        "AUROC": "auroc",
        "EER": "eer",
        "AUROC, genuine only": "genuine_auroc",
        "EER, genuine only": "genuine_eer",
    }
    lines = [
        [
            *_named(*keys),
            f"{sum(_values(group, 'detection_n')):.0f}",
            *(
                _percent(group, name) if "success" in name else _mean(group, name)
                for name in figures.values()
            ),
        ]
        for keys, group in _grouped(rows, "task", "model", "channel", "detector").items()
    ]
    return _markdown(["Task", "Model", "Channel", "Detector", "Accepted tones", *figures], lines)


def _at_threshold(rows: list[Line]) -> str:
    """Means without intervals: victims share their clips, so their counts cannot be pooled."""
    rates = {
        "Accuracy": "accuracy",
        "Detection": "detection",
        "False alarms": "false_alarm",
        "On the attacker's label": "target_false_alarm",
    }
    lines = [
        [
            *_named(*keys),
            *(_percent(group, name) for name in rates.values()),
            f"{np.mean(queries):.1f}" if (queries := _values(group, "queries")) else ABSENT,
        ]
        for keys, group in _grouped(rows, "task", "model", "channel", "detector").items()
    ]
    return _markdown(["Task", "Model", "Channel", "Detector", *rates, "Queries"], lines)


def _title(detector: str) -> str:
    return f"{METHODS[detector].title}, `{detector}`"


def _named(task: str, model: str, channel: str, detector: str) -> list[str]:
    return [task, model, markdown_text(channel), _title(detector)]


def _where(rows: list[Line], **wanted: str) -> list[Line]:
    return [row for row in rows if wanted.items() <= row.items()]


def _grouped(rows: list[Line], *keys: str) -> dict[tuple, list[Line]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def _values(rows: list[Line], name: str) -> list[float]:
    return [row[name] for row in rows if row[name] is not None]


def _percent(rows: list[Line], name: str) -> str:
    values = _values(rows, name)
    return f"{100 * np.mean(values):.1f}" if values else ABSENT


def _interval(value: float, low: float, high: float) -> str:
    return f"{100 * value:.1f} [{100 * max(low, 0):.1f}, {100 * min(high, 1):.1f}]"


def _mean(rows: list[Line], metric: str) -> str:
    rows = [row for row in rows if row[metric] is not None]
    if len(rows) < 2 or any(row[f"{metric}_se"] is None for row in rows):
        return _rate(rows, metric)
    mean = float(np.mean(_values(rows, metric)))
    margin = 1.96 * float(np.linalg.norm(_values(rows, f"{metric}_se"))) / len(rows)
    return _interval(mean, mean - margin, mean + margin)


def _rate(seeds: list[Line], name: str) -> str:
    """One figure with its interval, if it has one. A mean of several has none, as they share their clips."""
    if len(seeds) != 1 or seeds[0][f"{name}_low"] is None:
        return _percent(seeds, name)
    return _interval(*(seeds[0][name + end] for end in ("", "_low", "_high")))


def _beside(ours: str, theirs: float | None) -> str:
    return ours if theirs is None else f"{ours} ({theirs:.1f})"


def _markdown(header: Sequence[str], lines: Sequence[Iterable[str]]) -> str:
    table = [header, ["---"] * len(header), *lines] if lines else []
    return "".join("| " + " | ".join(line) + " |\n" for line in table)
