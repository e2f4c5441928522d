"""A fitted detector on disk: one safetensors file with the carriers, and the rest as JSON in its header."""

import json
import uuid
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

FORMAT = 1


def write(path: Path, state: dict[str, Any], carriers: Tensor) -> None:
    """Write by rename, so that a stop leaves the old file or the new one."""
    header = {"detector": json.dumps({"format": FORMAT} | state)}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}")
    try:
        partial.write_bytes(save({"carriers": carriers.cpu().contiguous()}, header))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> tuple[dict[str, Any], Tensor]:
    try:
        with safe_open(path, "pt") as file:
            state = json.loads((file.metadata() or {})["detector"])
            if state["format"] > FORMAT:
                raise ValueError(
                    f"{path} has format {state['format']}, and this version of ota-harness reads up to "
                    f"format {FORMAT}. Upgrade ota-harness to open it."
                )
            # The command line of the first release wrote its key for the model beside the state.
            state.setdefault("notes", {key: text for key, text in file.metadata().items() if key == "model"})
            # A copy, since Windows cannot replace a file while it is mapped.
            return state, file.get_tensor("carriers").clone()
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is not a saved detector. Give a file that Detector.save wrote.") from error
