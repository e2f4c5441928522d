"""STEP: flags speech inputs that carry a backdoor trigger, from a model's hard labels alone.

    detector = Detector(model, sample_rate=16000).fit(reference)
    result = detector.detect(clips)

To write a method of your own, subclass `Method` and choose its probes from `step.probes` and
`step.scramblers`. Importing this package, `step.metrics` or `step.threshold` does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from step.catalog import DEFAULT_METHOD, METHODS, MethodInfo

if TYPE_CHECKING:
    from step.defence import Defence
    from step.detector import Detector, Result
    from step.method import Method, Responses
    from step.probes import Blend, Distortion

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "Blend",
    "Defence",
    "Detector",
    "Distortion",
    "Method",
    "MethodInfo",
    "Responses",
    "Result",
]


def __getattr__(name: str) -> Any:
    """Import the names that need torch when they are first used."""
    if name in __all__:
        for module in ("probes", "method", "defence", "detector"):
            if found := getattr(import_module(f"step.{module}"), name, None):
                return found
    raise AttributeError(f"module 'step' has no attribute {name!r}")
