"""Finding takes in a recording, and cutting their clips out of it.

    scan -> search -> follow -> response -> reach, drops, holes -> judge -> cutting

`align` and `cut` load on first use, so reading a stored `Alignment` does not import scipy.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.align.aligner import align
    from harness.align.cutting import cut

__all__ = ["align", "cut"]
_MODULES = {"align": "aligner", "cut": "cutting"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
