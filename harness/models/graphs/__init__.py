"""Networks in files. Each format has a module whose `read` gives a `Graph`, and all are then fed alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from harness.models.graphs.layout import Shape


class Port(NamedTuple):
    """One input of a graph."""

    shape: Shape | None
    """None if the file does not record it."""
    dtype: torch.dtype


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, Port]
    run: Callable[[Mapping[str, Tensor]], Any]
    device: torch.device | str = "cpu"
    """Where its inputs must be."""
    processor: str | None = None
    """Where it computes, if that is somewhere else."""
    labels: list[str] | None = None
    sample_rate: int | None = None
    max_batch: int | None = None
    reset: Callable[[], None] | None = None
    """Clears any state that it keeps within itself."""
    spares_input: bool = False
