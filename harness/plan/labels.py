"""Which labels a data set's clips get, for the model that they are played to."""

from functools import partial

from harness.io.clips import Labelling
from harness.models import ModelSpec, open_model

KnownClasses = dict[str, list[str] | None]
"""The labels that models declare in their files, by each model's key."""


def labelling_for(model: ModelSpec, column: str | None, known: KnownClasses | None = None) -> Labelling:
    """`column` is the user's `label_from`. `known` is added to, so that a rerun need not load the model."""
    classes = partial(_classes, model, {} if known is None else known)
    return Labelling(column, "text" if model.transcribe else "label", classes)


def _classes(model: ModelSpec, known: KnownClasses) -> list[str] | None:
    if model.labels or model.is_remote or model.transcribe:
        return model.labels
    if (key := model.key()) not in known:
        known[key] = open_model(model).labels
    return known[key]
