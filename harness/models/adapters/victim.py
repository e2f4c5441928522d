"""A network that `harness lab train` stored as safetensors."""

from harness.lab import victim
from harness.models.adapters import Backend, from_callable
from harness.models.spec import ModelSpec


def load(spec: ModelSpec) -> Backend:
    assert spec.path
    return from_callable(spec, victim.load(spec.path))
