"""Strict YAML for sessions, recipes and profiles: every mistake is named with its file, line, key and cure.

Scalars are read as text and given their type by the field that takes them, so the labels `yes`, `off`
and `010` stay as typed.
"""

import difflib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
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

from harness.errors import InputError
from harness.io.mistakes import Mistake, mistakes_in, sentence
from harness.io.storage import file_digest, key_of

MAX_FILE_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_MISTAKES = 20
OPENERS = {"flow mapping": "`{`", "flow sequence": "`[`", "quoted scalar": "quote"}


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
                raise Mistake(f"unknown key. {suggest(key, list(fields))}", key)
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
    if re.search(r"[\x00-\x1f]", str(path)):
        raise ValueError(
            "in double quotes, a backslash and a letter make a control character. "
            "Put the path in single quotes"
        )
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
    if isinstance(value, Unquoted):
        # What only looks like one of YAML's types, as the date 2024-13-01 does, stays text.
        with suppress(yaml.YAMLError, ValueError):
            return yaml.safe_load(value)
        return str(value)
    return value


AnyPath = Annotated[Path, AfterValidator(resolve_path)]
ExistingPath = Annotated[AnyPath, AfterValidator(_must_exist)]
BaseFolder = Annotated[ExistingPath, AfterValidator(_start_paths_at)]
"""A folder at which the relative paths of all later fields start."""
Arguments = Annotated[dict[str, Any], BeforeValidator(_typed)]

S = TypeVar("S", bound=Spec)


def load_yaml(path: Path, spec: type[S]) -> S:
    """Read and validate a YAML file, or raise `InputError` with every mistake in it."""
    root = _compose(path)
    given = _Reader(path).read(root)
    try:
        return spec.model_validate(given, context={"folder": path.resolve().parent})
    except ValidationError as error:
        mistakes = mistakes_in(error, given)[:MAX_MISTAKES]
        lines = [f"{_located(path, root, '.'.join(each.keys))}: {sentence(each)}" for each in mistakes]
        raise InputError("\n".join(lines)) from None


def located(path: Path, key: str) -> str:
    """Where the YAML file has `key`, as in `session.yaml:7: targets.commands.clean`."""
    with suppress(InputError):
        return _located(path, _compose(path), key)
    return f"{path}: {key}"


def read_yaml(path: Path) -> Any:
    """A YAML file as dicts, lists and text, before any validation."""
    return _Reader(path).read(_compose(path))


def from_options(spec: type[S], settings: dict[str, Any]) -> S:
    """Validate settings that a command's options gave, or raise `InputError`."""
    try:
        return spec.model_validate(settings)
    except ValidationError as error:
        mistake = mistakes_in(error, settings)[0]
        option = "".join(f"--{key.replace('_', '-')}: " for key in mistake.keys[:1])
        raise InputError(f"{option}{sentence(mistake)}") from None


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
        line, problem = _syntax_problem(error, path.read_bytes())
        raise InputError(f"{path}:{line + 1}: not valid YAML: {problem}") from None
    if root is None:
        raise InputError(f"{path} is empty.")
    return root


def _syntax_problem(error: yaml.MarkedYAMLError, content: bytes) -> tuple[int, str]:
    """The line to change, counted from 0, and why. The parser may give up many lines after it."""
    line = error.problem_mark.line if error.problem_mark else 0
    quoting = "put text that holds `: `, `\\`, `{` or `#` in single quotes."
    if (space := content.find("\N{NO-BREAK SPACE}".encode())) >= 0:
        return content.count(b"\n", 0, space), (
            "the file holds no-break spaces, as text pasted from a page often does. "
            "Replace them with plain spaces."
        )
    opener = next((mark for context, mark in OPENERS.items() if f"a {context}" in str(error.context)), None)
    if error.context_mark and opener and error.context_mark.line < line:
        return error.context_mark.line, (
            f"the {opener} on this line is still open at line {line + 1}, where reading fails. "
            f"Close it, add any missing comma, and {quoting}"
        )
    if error.context_mark and "simple key" in str(error.context):
        return error.context_mark.line, "this line needs a colon and a space after its key."
    return line, f"{error.problem}. Indent with spaces, and {quoting}"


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


def _located(path: Path, node: yaml.Node, key: str) -> str:
    """Gives the line of as much of the dotted `key` as the file has. A name may hold dots itself.

    What a grid makes of an attack is named after it, as in `tone level_db=-20`, and gets the attack's line.
    """
    line, rest = "", key
    while matches := [name for name in _entries(node) if re.match(f"{re.escape(name)}([.: ]|$)", rest)]:
        name = max(matches, key=len)
        start, node = _entries(node)[name]
        line, rest = f":{start.start_mark.line + 1}", rest[len(name) + 1 :]
        if not rest:
            break
    return f"{path}{line}: {key}" if key else str(path)


def _entries(node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """Where each entry of a list or mapping starts, and its value. Those that `<<` brings in are included."""
    if isinstance(node, yaml.SequenceNode):
        return {str(index): (item, item) for index, item in enumerate(node.value)}
    own = {key.value: (key, value) for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}
    if "<<" in own:
        merged = own.pop("<<")[1]
        for inherited in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
            own = _entries(inherited) | own
    return own
