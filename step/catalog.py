"""The built-in methods: what to call them and what they cost. Reading this table does not import torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MethodInfo:
    """Queries are counted for one clip, and include the one that asks about the clip unchanged."""

    title: str
    """The name that tables and pages print."""
    most_queries: int
    usual_queries: int
    """The average for a benign clip that the method was not fitted on, rounded up."""
    least_queries: int
    """The lowest `max_queries` that the method accepts."""
    reads_scores: bool = False
    """Whether it needs the model's scores. `step` reads them if there are any, and the rest never do."""
    cross_fits: bool = False
    """Whether every reference clip counts towards the threshold, and not only the held-out half."""


METHODS = {
    "step": MethodInfo("Learned STEP (ours)", 41, 24, 2, cross_fits=True),
    "sequential": MethodInfo("Sequential STEP (ours)", 33, 12, 2),
    "paper": MethodInfo("STEP as published", 27, 27, 27),
    "step-p": MethodInfo("STEP-P as published", 12, 12, 12),
    "step-b": MethodInfo("STEP-B as published", 16, 16, 16),
    "strip": MethodInfo("STRIP", 11, 11, 11, reads_scores=True),
    "scale-up": MethodInfo("SCALE-UP", 6, 6, 6),
    "neo": MethodInfo("NEO", 11, 11, 11),
    "teco": MethodInfo("TeCo", 26, 26, 26),
}
DEFAULT_METHOD = "step"
