"""A fitted detector on disk: one safetensors file with the carriers, and the rest as JSON in its header."""

import json
import uuid
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

FORMAT = 2


def write(path: Path, state: dict[str, Any], carriers: Tensor, holds: str) -> None:
    """Write under another name and then rename, so that a stop leaves either the old file or the new one."""
    header = {"holds": holds, "detector": json.dumps({"format": FORMAT} | state)}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}")
    try:
        partial.write_bytes(save({"carriers": carriers.contiguous()}, header))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> tuple[dict[str, Any], Tensor]:
    """The state, brought up to the current format, and the carriers' samples."""
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            state = json.loads(header["detector"])
            if state["format"] > FORMAT:
                raise ValueError(
                    f"{path} has format {state['format']}, and this version of ota-harness reads up to "
                    f"format {FORMAT}. Upgrade ota-harness to open it."
                )
            # A copy, since Windows cannot replace a file while it is mapped.
            carriers = file.get_tensor("carriers").clone()
        return (_from_format_1(state, header, carriers) if state["format"] == 1 else state), carriers
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is not a saved detector. Give a file that Detector.save wrote.") from error


def _from_format_1(state: dict[str, Any], header: dict[str, str], carriers: Tensor) -> dict[str, Any]:
    threshold, settings = state["threshold"], state["settings"]
    return state | {
        # The default of that time has a name of its own now.
        "settings": settings | {"method": "sequential"} if settings["method"] == "step" else settings,
        "calibration": {
            "threshold": threshold,
            "blank_score": min(threshold, 0.0),
            "usual_length": carriers.shape[1],
        },
        "carriers": {"labels": state["carriers"]["labels"], "clip_digests": state["carriers"]["digests"]},
        "fingerprint": None,
        # `harness detect` wrote its key for the model beside the state.
        "notes": {"model": header["model"]} if "model" in header else {},
    }
