"""A closed device, which cannot be loaded. Only a run can read its log."""

from harness.models.adapters import Backend
from harness.models.spec import ModelSpec


def load(spec: ModelSpec) -> Backend:
    raise spec.fault("is a closed device, which takes no samples. Only `harness run` can test it.")
