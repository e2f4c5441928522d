"""The model under test, in any format, behind one checked interface."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from harness.io.code import reporting_faults
from harness.models.spec import ModelSpec

if TYPE_CHECKING:
    from harness.models.model import Model

__all__ = ["ModelSpec", "open_model"]


def open_model(spec: ModelSpec, journal: Path | None = None) -> Model:
    """Load a model afresh. `journal` is a file that keeps a URL's answers, so that a run can resume."""
    # Imported late, because reading a session must not need torch.
    from harness.models.opening import opened

    with reporting_faults(f"The model {spec.name} could not be loaded"):
        return opened(spec, journal)
