"""The model under test, in any format, behind one checked interface."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from harness.models.spec import ModelSpec

if TYPE_CHECKING:
    from harness.models.model import Model

__all__ = ["ModelSpec", "open_model"]


def open_model(spec: ModelSpec, journal: Path | None = None) -> Model:
    """Load a model. `journal` is a file that keeps a URL's answers, so that none is paid for twice."""
    from harness.models.model import Model, reporting_faults

    adapter = importlib.import_module(f"harness.models.adapters.{spec.adapter}")
    with reporting_faults(spec, "could not be loaded"):
        return Model(spec, adapter.connect(spec, journal) if spec.is_remote else adapter.load(spec))
