"""Finds a Hugging Face model's files, and refuses those that would make transformers run code."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.errors import InputError, import_extra

DATA = ["*.json", "*.txt", "*.model", "*.safetensors"]
PICKLED = ["pytorch_model*.bin"]
CODE = ["*.py"]
# transformers acts on these names, keys and values even when it is told not to trust remote code.
RISKY_FILES = {
    "custom_generate": "which is code",
    "adapter_config.json": "which loads another model",
}
RISKY_KEYS = {"custom_generate", "quantization_config", "transformers_weights"}
KERNEL_KEYS = ("attn_implementation", "experts_implementation", "use_kernels", "kernel_config")
BUILT_IN_KERNELS = ("eager", "sdpa")


def locate(model: str, revision: str | None, *, trust: bool) -> Path:
    """The folder of `model`, which is an absolute path or a name on the Hub to download."""
    folder = Path(model)
    name = folder.name if folder.is_absolute() else model
    if not folder.is_absolute():
        folder = _download(model, revision, DATA + CODE * trust)
        if trust and not any(folder.glob("*.safetensors")):
            folder = _download(model, revision, PICKLED)
    if not trust and (risk := next(_risks(folder), None)):
        raise InputError(f"{name} {risk}. Load it only if you trust its author: `trust: true`, or --trust.")
    return folder


def model_files(model: str, revision: str | None, *, trust: bool) -> list[Path]:
    """The files of `model` at `revision` that loading may read. With `trust`, code and pickles count."""
    folder = locate(model, revision, trust=trust)
    return [file for pattern in DATA + (PICKLED + CODE) * trust for file in folder.glob(pattern)]


def _download(model: str, revision: str | None, patterns: list[str]) -> Path:
    hub = import_extra("huggingface_hub", "huggingface")
    import_extra("huggingface_hub.utils", "huggingface").disable_progress_bars()
    try:
        return Path(hub.snapshot_download(model, revision=revision, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        raise InputError(
            f"`{model}` is not a folder, and the Hugging Face Hub did not give it "
            f"({type(error).__name__}). Check the name and the network, and set HF_TOKEN if it is private."
        ) from error


def _risks(folder: Path) -> Iterator[str]:
    """Each way in which loading the folder could run code, or read weights that lie outside it."""
    weights = [file.name for file in folder.glob("*.safetensors")]
    if not weights:
        yield "has no safetensors weights, and pickled ones can run code"
    for name, why in RISKY_FILES.items():
        if (folder / name).exists():
            yield f"holds `{name}`, {why}"
    for file in [*folder.glob("*config*.json"), *folder.glob("*.safetensors.index.json")]:
        try:
            settings = list(_settings(json.loads(file.read_bytes())))
        except (ValueError, RecursionError):
            raise InputError(f"{file} is not valid JSON.") from None
        for keys, value in settings:
            if keys[:1] == ["weight_map"] and value not in weights:
                yield f"lists weights in {file.name} that are not safetensors files in its folder"
            for key in keys:
                chooses_kernel = key.lstrip("_").removesuffix("_internal") in KERNEL_KEYS
                if value and (key in RISKY_KEYS or (chooses_kernel and value not in BUILT_IN_KERNELS)):
                    yield f"sets `{key}` in {file.name}, which can make transformers fetch or run code"


def _settings(value: Any) -> Iterator[tuple[list[str], Any]]:
    """Each plain value in nested JSON, with the keys that lead to it."""
    if not isinstance(value, dict | list):
        yield [], value
        return
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        for keys, leaf in _settings(child):
            yield [str(key), *keys], leaf
