"""A network that `harness lab train` stored as safetensors."""

from dataclasses import replace

from harness.lab import victim
from harness.models.adapters import Backend, from_callable
from harness.models.spec import ModelSpec


def load(spec: ModelSpec) -> Backend:
    assert spec.path
    return replace(from_callable(spec, victim.load(spec.path)), spares_input=True)
