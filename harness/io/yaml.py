"""Strict YAML for sessions, recipes and profiles: every mistake is named with its file, line, key and cure.

Scalars are read as text and given their type by the field that takes them, so the labels `yes`, `off`
and `010` stay as typed.
"""

import difflib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from harness.errors import InputError
from harness.io.storage import file_digest, key_of

MAX_FILE_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 32


class Unquoted(str):
    """A scalar written without quotes, which may stand for a number, a truth value or nothing."""


class Spec(BaseModel):
    """Base of everything that is written in YAML. Attribute docstrings become the JSON Schema's help."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in given:
            if key not in fields:
                cure = suggest(key, list(fields))
                raise PydanticCustomError("unknown_key", "unknown key. {cure}", {"key": key, "cure": cure})
        return {
            key: None if fields[key].default is None and _is_null(value) else value
            for key, value in given.items()
        }


def describe(value: Any, path_as: Callable[[Path], object] = lambda path: path.name) -> Any:
    """Settings as plain JSON values. Paths shrink to file names, which are safe to publish."""
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, dict):
        return {key: describe(item, path_as) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [describe(item, path_as) for item in value]
    return path_as(value) if isinstance(value, Path) else value


def paths_in(settings: Any) -> list[Path]:
    """Every file and folder that some settings name."""
    found: list[Path] = []
    describe(settings, found.append)
    return found


def content_key(spec: Spec | None) -> str:
    """A key that covers the settings and what the files that they name hold, wherever those lie."""
    return key_of(describe(spec, file_digest))


def _is_null(value: object) -> bool:
    return isinstance(value, Unquoted) and value in ("null", "~")


def suggest(typed: str, choices: Sequence[str]) -> str:
    """The cure for a name that is not one of `choices`."""
    if close := difflib.get_close_matches(typed, choices, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else ''}."


def resolve_path(path: str | Path, info: ValidationInfo) -> Path:
    """Expand `~` and `${NAME}`, accept either slash, and start from the YAML file's folder."""
    text = os.path.expandvars(str(path).replace("\\", "/"))
    if unset := re.search(r"\$\{(\w+)\}", text):
        raise ValueError(f"the environment variable {unset[1]} is not set. Set it, or write the path out")
    folder = (info.context or {}).get("folder", Path.cwd())
    return Path(folder, Path(text).expanduser()).resolve()


def _must_exist(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"{path} does not exist. Paths are relative to the file that names them")
    return path


def _start_paths_at(folder: Path, info: ValidationInfo) -> Path:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    if info.context is not None:
        info.context["folder"] = folder
    return folder


def _typed(value: Any) -> Any:
    """Give free-form values the types that YAML would."""
    if isinstance(value, dict):
        return {str(key): _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return yaml.safe_load(value) if isinstance(value, Unquoted) else value


AnyPath = Annotated[Path, AfterValidator(resolve_path)]
ExistingPath = Annotated[AnyPath, AfterValidator(_must_exist)]
BaseFolder = Annotated[ExistingPath, AfterValidator(_start_paths_at)]
"""A folder at which the relative paths of all later fields start."""
Arguments = Annotated[dict[str, Any], BeforeValidator(_typed)]

S = TypeVar("S", bound=Spec)


def load_yaml(path: Path, spec: type[S]) -> S:
    """Read and validate a YAML file, or raise `InputError` with every mistake in it."""
    root = _compose(path)
    try:
        return spec.model_validate(_Reader(path).read(root), context={"folder": path.resolve().parent})
    except ValidationError as error:
        mistakes = dict.fromkeys(_describe(path, root, mistake) for mistake in error.errors())
        raise InputError("\n".join(list(mistakes)[:20])) from None


def read_yaml(path: Path) -> Any:
    """A YAML file as dicts, lists and text, before any validation."""
    return _Reader(path).read(_compose(path))


def from_options(spec: type[S], settings: dict[str, Any]) -> S:
    """Validate settings that a command's options gave, or raise `InputError`."""
    try:
        return spec.model_validate(settings)
    except ValidationError as error:
        mistake = error.errors()[0]
        option = "".join(f"--{str(key).replace('_', '-')}: " for key in mistake["loc"][:1])
        raise InputError(f"{option}{mistake['msg'].removeprefix('Value error, ').rstrip('.')}.") from None


def _compose(path: Path) -> yaml.Node:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
        root = yaml.compose(path.read_bytes(), Loader=yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.position}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "\N{NO-BREAK SPACE}".encode() in path.read_bytes():
            raise InputError(
                f"{path}:{line}: not valid YAML: the file holds no-break spaces, as text pasted from a page "
                "often does. Replace them with plain spaces."
            ) from None
        raise InputError(
            f"{path}:{line}: not valid YAML: {error.problem}. Indent with spaces, "
            "and put text that holds `: `, `\\`, `{` or `#` in single quotes."
        ) from None
    if root is None:
        raise InputError(f"{path} is empty.")
    return root


class _Reader:
    """Turns YAML nodes into dicts, lists and text, counting an alias each time that it is used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.values = 0

    def read(self, node: yaml.Node, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(
                f"{self.path} holds more than {MAX_VALUES:,} values or is nested more than "
                f"{MAX_DEPTH} deep, with its aliases written out."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, depth + 1) for item in node.value]
        assert isinstance(node, yaml.ScalarNode)
        if node.style:
            return node.value
        return Unquoted(node.value) if node.value else None

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            where = f"{self.path}:{key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be plain text.")
            if key.value in own:
                raise InputError(f"{where}: duplicate key `{key.value}`. Remove or rename one of the two.")
            own[key.value] = self.read(value, depth)
        merged = own.pop("<<", [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if not isinstance(inherited, dict):
                raise InputError(f"{self.path}:{node.start_mark.line + 1}: `<<` needs a mapping to merge.")
            own = inherited | own
        return own


def _describe(path: Path, root: yaml.Node, mistake: ErrorDetails) -> str:
    steps = [str(step) for step in mistake["loc"]]
    message = mistake["msg"].removeprefix("Value error, ").rstrip(".")
    if mistake["type"] == "unknown_key":
        steps.append(mistake["ctx"]["key"])
    elif mistake["type"] == "missing":
        message = f"add the key `{steps.pop()}`, which is required"
    elif mistake["type"] in ("model_type", "dict_type", "model_attributes_type"):
        message = "this needs keys and values, as in {key: value}"
    elif mistake["type"] != "value_error" and mistake["input"] is None:
        message = "this is empty. Give it a value"
    elif mistake["type"] != "value_error" and isinstance(mistake["input"], str):
        message += f", not `{mistake['input']}`"
    line, keys = _locate(root, steps)
    return f"{path}:{line}: {'.'.join(keys) or 'top level'}: {message}{'' if message[-1] == '?' else '.'}"


def _locate(node: yaml.Node, steps: Sequence[str]) -> tuple[int, list[str]]:
    """The line of a key path, and the path less the steps that pydantic adds for unions."""
    line, keys = node.start_mark.line, []
    for step in steps:
        children = {}
        if isinstance(node, yaml.MappingNode):
            children = {key.value: (key, value) for key, value in node.value}
        elif isinstance(node, yaml.SequenceNode):
            children = {str(index): (item, item) for index, item in enumerate(node.value)}
        if step in children:
            key, node = children[step]
            line = key.start_mark.line
            keys.append(step)
    return line + 1, keys
