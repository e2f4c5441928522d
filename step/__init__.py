"""STEP: flags speech inputs that carry a backdoor trigger, from a model's hard labels alone.

    detector = Detector(model, sample_rate=16000).fit(reference)
    result = detector.detect(clips)

Importing this package, `step.metrics` or `step.threshold` does not import torch.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from step.detector import Detector, Result

# The most queries that each method spends on a clip, the unperturbed one included.
QUERIES = {
    "step": 33,
    "paper": 27,
    "step-p": 12,
    "step-b": 16,
    "strip": 11,
    "scale-up": 6,
    "neo": 11,
    "teco": 26,
}
# What each spends on average on a benign clip that it is not fitted on.
USUAL_QUERIES = QUERIES | {"step": 12}
METHODS = tuple(QUERIES)

__all__ = ["METHODS", "QUERIES", "USUAL_QUERIES", "Detector", "Result"]


def __getattr__(name: str) -> Any:
    if name in ("Detector", "Result"):
        from step import detector

        return getattr(detector, name)
    raise AttributeError(f"module 'step' has no attribute {name!r}")
