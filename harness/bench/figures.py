"""Turns a detector's outcomes into one row of figures, by the same rules as a session's."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.bench.trial import Outcome, Trial
from step.metrics import auroc, eer, rate

Row = dict[str, Any]

KEYS = ["task", "model", "attack", "channel", "detector", "seed"]
COLUMNS = [*KEYS, "accuracy", "attack_success", "auroc", "eer", "detection", "false_alarm", "queries"]
RESAMPLES = 400


def figures(trial: Trial, outcomes: dict[str, Outcome], unpoisoned: list[str]) -> Row:
    """`unpoisoned` is what the model answered for the clean clips before it was poisoned."""
    clean, triggered, label = outcomes["clean"], outcomes["triggered"], trial.case.label
    truth = np.array([clip.label for clip in trial.clips["clean"]])
    predicted = np.array(clean.predicted)
    succeeded = np.array([answer == label for answer in triggered.predicted], dtype=bool)
    rates = {
        "accuracy": predicted == truth,
        "unpoisoned_accuracy": np.array(unpoisoned) == truth,
        "attack_success": succeeded,
        "accidental": predicted[truth != label] == label,
        "detection": np.array(triggered.flagged, dtype=bool)[succeeded],
        "false_alarm": np.array(clean.flagged),
        "target_false_alarm": np.array(outcomes["target"].flagged, dtype=bool),
    }
    row: Row = {"reference_n": len(trial.clips["reference"]), "queries": float(np.mean(clean.queries))}
    for name, hits in rates.items():
        measured = rate(hits.sum(), len(hits))
        row |= _bounded(name, *(measured[2:] if measured else [None] * 3)) | {f"{name}_n": len(hits)}
    return row | _separation(np.array(clean.score), np.array(triggered.score)[succeeded])


def _separation(benign: NDArray[np.float64], suspicious: NDArray[np.float64]) -> Row:
    """AUROC and EER with 95% bootstrap intervals over clips, and the standard errors that means need."""
    row: Row = {}
    for metric in (auroc, eer):
        name, rng = metric.__name__, np.random.default_rng(0)
        if not len(suspicious):
            row |= _bounded(name, None, None, None) | {f"{name}_se": None}
            continue
        draws = np.array(
            [
                metric(rng.choice(benign, len(benign)), rng.choice(suspicious, len(suspicious)))
                for _ in range(RESAMPLES)
            ]
        )
        row |= _bounded(name, metric(benign, suspicious), *np.quantile(draws, [0.025, 0.975]).tolist())
        row[f"{name}_se"] = float(draws.std())
    return row


def _bounded(name: str, value: float | None, low: float | None, high: float | None) -> Row:
    return {name: value, f"{name}_low": low, f"{name}_high": high}
