"""Reads the lines of the bench's CSV files out of what its sessions stored."""

from typing import Any

import numpy as np
from scipy.stats import bootstrap

from harness.bench.plan import Case
from harness.results import ClipRow, Rate, Row
from step import metrics

Line = dict[str, Any]

KEYS = ["task", "model", "attack", "channel", "detector", "seed"]
COLUMNS = [*KEYS, "accuracy", "attack_success", "auroc", "eer", "detection", "false_alarm", "queries"]
NO_CLIPS = Rate(hits=0, n=0, rate=None, low=None, high=None)
RESAMPLES = 400
FEWEST_FOR_INTERVAL = 10
"""Resampling fewer scores than this gives an interval that is far too narrow."""


def detection_line(case: Case, row: Row, clips: list[ClipRow], unpoisoned: Row) -> Line:
    """One line of details.csv.

    `row` and `clips` come from the run that measured `case`. `unpoisoned` is the row of the same recipe's
    clean model, on the same recorder.
    """
    cell = row.target, row.recorder, row.detector
    own = [clip for clip in clips if (clip.target, clip.recorder, clip.detector) == cell]
    scored = [clip for clip in own if clip.score is not None]
    clean = [clip for clip in scored if clip.role == "clean"]
    on_label = [bool(clip.flagged) for clip in clean if clip.label == case.label]
    rates: dict[str, Rate | metrics.Proportion] = {
        "accuracy": row.clean_accuracy,
        "unpoisoned_accuracy": unpoisoned.clean_accuracy,
        "attack_success": row.attack_success,
        "accidental": row.accidental,
        "detection": row.detection,
        "false_alarm": row.false_alarm,
        "target_false_alarm": metrics.rate(sum(on_label), len(on_label)) or NO_CLIPS,
    }
    keys = case.recipe.data.task, case.network, case.attack, row.recorder, row.detector, case.recipe.seed
    line: Line = dict(zip(KEYS, keys, strict=True))
    line |= {"reference_n": sum(clip.role == "reference" for clip in own), "queries": row.mean_queries}
    for name, rate in rates.items():
        line |= rate_columns(name, rate)
    sides = [clip.score for clip in clean], [clip.score for clip in scored if clip.success]
    for name in ("auroc", "eer"):
        ends = zip((f"{name}_low", f"{name}_high", f"{name}_se"), spread(name, sides), strict=True)
        line |= {name: getattr(row, name), **dict(ends)}
    return line


def rate_columns(name: str, rate: Rate | metrics.Proportion) -> Line:
    return {name: rate.rate, f"{name}_low": rate.low, f"{name}_high": rate.high, f"{name}_n": rate.n}


def victim_line(case: Case, session: str, row: Row) -> Line:
    """One line of victims.csv, from the model's digital row."""
    recipe, spec, pretrained = case.recipe, case.spec, case.experiment.pretrained
    air = recipe.augment.style == "air"
    augment = f"augment-{recipe.augment.share:g}-{recipe.augment.masking}" if air else "augment-speechbrain"
    loss = "ge2e" if recipe.data.task == "verification" else recipe.loss
    trainer = " ".join([recipe.features, loss, recipe.optimiser, augment, recipe.poisoning])
    return {
        "name": case.full_name,
        "session": session,
        "task": recipe.data.task,
        "network": case.network,
        "trainer": "pretrained" if pretrained else trainer,
        "attack": case.attack,
        "family": spec and (spec.family or spec.trigger.name),
        "held_out": bool(spec and spec.held_out),
        "label": spec and case.label,
        "poison_rate": spec and recipe.poison_rate,
        "accuracy": row.clean_accuracy.rate,
        "attack_success": row.attack_success.rate,
    }


def spread(metric: str, sides: tuple[list, list]) -> tuple[float | None, ...]:
    """The ends of a 95% bootstrap interval over clips, and the standard error."""
    if min(map(len, sides)) < FEWEST_FOR_INTERVAL:
        return None, None, None
    statistic, rng = getattr(metrics, metric), np.random.default_rng(0)
    result = bootstrap(
        sides, statistic, n_resamples=RESAMPLES, vectorized=False, method="percentile", rng=rng
    )
    return *map(float, result.confidence_interval), float(result.standard_error)
