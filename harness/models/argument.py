"""A model that is named on the command line."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError, model_validator

from harness.errors import InputError
from harness.io.mistakes import mistakes_in, sentence
from harness.io.yaml import BaseFolder, Spec, load_yaml, suggest
from harness.models.spec import ModelSpec

HUB_PREFIX = "hf:"


class _HoldsModels(Spec):
    """A session, a file with `model:`, or a model's keys alone. Nothing else in it is read."""

    folder: BaseFolder | None = None
    targets: dict[str, "_HoldsModels"] | None = None
    model: ModelSpec | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: given[key] for key in cls.model_fields if key in given} or {"model": given}


def model_from_argument(argument: str, target: str | None, changes: dict[str, Any]) -> ModelSpec:
    """`argument` is a YAML file, a URL, `hf:NAME`, `file.py:function` or a model file.

    `target` picks one model of a session. `changes` are keys from other options, such as `trust`.
    """
    folder = Path.cwd()
    if "://" in argument:
        keys: dict[str, Any] = {"url": argument}
    elif argument.startswith(HUB_PREFIX):
        keys = {"huggingface": argument.removeprefix(HUB_PREFIX)}
    elif argument.lower().endswith((".yaml", ".yml")):
        spec = _from_yaml(Path(argument), target)
        # The file may have come with the model, so only the command line can grant trust.
        keys, folder = spec.model_dump(exclude_unset=True, exclude={"trust"}), spec.folder
        if (spec.python or spec.url) and not changes.get("trust"):
            risk = (
                "runs the code in" if spec.python else "sends your audio, and any ${SECRET} that it names, to"
            )
            raise InputError(f"{argument} {risk} {spec.name}. Read the file, and add --trust to allow that.")
    elif argument.endswith(".py") or (":" in argument and argument.rpartition(":")[2].isidentifier()):
        keys = {"python": argument}
    else:
        keys = {"path": argument}
    try:
        return ModelSpec.model_validate(keys | changes, context={"folder": folder})
    except ValidationError as error:
        mistake = mistakes_in(error, keys | changes)[0]
        message = sentence(mistake).replace("`trust: true`", "--trust")
        raise InputError(f"--model: {''.join(f'{key}: ' for key in mistake.keys)}{message}") from None


def _from_yaml(path: Path, target: str | None) -> ModelSpec:
    holder = load_yaml(path, _HoldsModels)
    if holder.targets:
        names = list(holder.targets)
        if target is None and len(names) > 1:
            raise InputError(f"{path} has several models. Give --target with one of: {', '.join(names)}.")
        if target is not None and target not in names:
            raise InputError(f"{path} has no target `{target}`. {suggest(target, names)}")
        holder = holder.targets[target or names[0]]
    if holder.model is None:
        raise InputError(f"{path} names no model. Add `model:`.")
    return holder.model
