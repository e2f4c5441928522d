"""Finds a Hugging Face model's files, without importing transformers or torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import InputError, import_extra

if TYPE_CHECKING:
    from harness.models.spec import ModelSpec

DATA = ["*.json", "*.txt", "*.model", "*.safetensors"]
PICKLED = ["pytorch_model*.bin"]
CODE = ["*.py"]


def locate(spec: ModelSpec) -> Path:
    """The model's folder, downloaded if need be."""
    folder = Path(str(spec.huggingface))
    if not folder.is_absolute():
        folder = _download(spec, DATA + CODE * spec.trust)
        if spec.trust and not any(folder.glob("*.safetensors")):
            folder = _download(spec, PICKLED)
    if not spec.trust and not any(folder.glob("*.safetensors")):
        raise InputError(
            f"{spec.name} has no safetensors weights, and pickled ones can run code. "
            "Add `trust: true` to load them."
        )
    return folder


def model_files(spec: ModelSpec) -> list[Path]:
    folder = locate(spec)
    return [file for pattern in DATA + (PICKLED + CODE) * spec.trust for file in folder.glob(pattern)]


def _download(spec: ModelSpec, patterns: list[str]) -> Path:
    hub = import_extra("huggingface_hub", "huggingface")
    settings = import_extra("huggingface_hub.utils", "huggingface")
    try:
        with settings.disable_progress_bars():
            return Path(
                hub.snapshot_download(spec.huggingface, revision=spec.revision, allow_patterns=patterns)
            )
    except (OSError, ValueError) as error:
        raise InputError(
            f"`{spec.huggingface}` is not a folder, and the Hugging Face Hub did not give it "
            f"({type(error).__name__}). Check the name and the network, and set HF_TOKEN if it is private."
        ) from error
