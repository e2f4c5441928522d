"""Finds the adapter for a model's format, and puts the checked interface around what it loads."""

import importlib
from pathlib import Path

from harness.models.adapters import Backend, pin_precision
from harness.models.model import Model
from harness.models.spec import GRAPHS, ModelSpec


def opened(spec: ModelSpec, journal: Path | None) -> Model:
    backend = _backend(spec, journal)
    pin_precision()  # A model's own code may have changed it while loading.
    if spec.stream:
        from harness.models.streaming import StreamingModel

        return StreamingModel(spec, backend)
    return Model(spec, backend)


def _backend(spec: ModelSpec, journal: Path | None) -> Backend:
    if spec.adapter not in GRAPHS:
        adapter = importlib.import_module(f"harness.models.adapters.{spec.adapter}")
        return adapter.connect(spec, journal) if spec.is_remote else adapter.load(spec)
    # These need scipy, which other models should not wait for.
    from harness.models.graphs.engines import from_engine
    from harness.models.graphs.network import from_graph

    read = importlib.import_module(f"harness.models.graphs.{spec.adapter}").read
    return (
        from_engine(spec, read) if isinstance(spec.features, str) else from_graph(spec, read(spec, spec.path))
    )
