"""SOFA files (AES69), in which sets of measured impulse responses are published.

A SOFA file is an HDF5 file. Its `Data.IR` has a response for each measurement and receiver, and in some
conventions for each emitter too.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.errors import InputError, import_extra

AXES = {
    "FIR": ("measurement", "receiver", "time"),
    "FIR-E": ("measurement", "receiver", "time", "emitter"),
    "FIRE": ("measurement", "receiver", "emitter", "time"),
}
"""The order of the axes of `Data.IR`, by the file's `DataType`. SOFA 2.0 replaced the last with `FIR-E`."""


def is_sofa(path: Path) -> bool:
    return path.suffix.lower() == ".sofa"


def read_sofa(path: Path, choice: dict[str, int], max_s: float) -> tuple[NDArray[np.float32], int]:
    """One response and its rate, by its `measurement`, `receiver` and `emitter`, which count from 1.

    Only that response is read, since a file may hold gigabytes.
    """
    try:
        with import_extra("h5py", "sofa").File(path, "r") as file:
            kind = np.asarray(file.attrs["DataType"]).astype(str).item()
            if kind not in AXES:
                raise InputError(
                    f"{path} holds data of type `{kind}`. Choose a file of impulse responses (FIR)."
                )
            responses, rates = (_variable(file, name) for name in ("Data.IR", "Data.SamplingRate"))
            sizes = dict(zip(AXES[kind], responses.shape, strict=True))
            for axis, number in choice.items():
                if number > (size := sizes.get(axis, 1)):
                    raise InputError(f"{path} has no {axis} {number}. Choose from 1 to {size}.")
            at = tuple(slice(None) if axis == "time" else choice.get(axis, 1) - 1 for axis in sizes)
            sample_rate = round(np.asarray(rates[at[0] if rates.size > 1 else ()]).item())
            if not 0 < sizes["time"] <= max_s * sample_rate:
                raise InputError(
                    f"{path} has responses that are empty or over {max_s} s. Choose another file."
                )
            return responses[at].astype(np.float32), sample_rate
    except (OSError, KeyError, ValueError, TypeError, IndexError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as a SOFA file ({error}). Download it again.") from None


def _variable(file: Any, name: str) -> Any:
    """HDF5 can keep a variable's values in other files. SOFA does not, so they are never opened."""
    if hasattr(file.get(name, getlink=True), "path") or file[name].external or file[name].is_virtual:
        raise ValueError(f"{name} lies in another file")
    return file[name]
