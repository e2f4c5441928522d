"""Says what is wrong with some settings, and under which key. None of pydantic's own wording is passed on."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

# What a value should have been, by the type of pydantic's error. Its context fills the braces.
WANTED = {
    "int_type int_parsing int_from_float int_parsing_size": "a whole number",
    "float_type float_parsing finite_number": "a plain number",
    "bool_type bool_parsing": "`true` or `false`",
    "string_type string_unicode": "text",
    "path_type": "a path",
    "list_type tuple_type set_type frozen_set_type": "a list, as in [a, b]",
    "dict_type model_type model_attributes_type dataclass_type": "keys and values, as in {{key: value}}",
    "greater_than": "a number above {gt}",
    "greater_than_equal": "a number of at least {ge}",
    "less_than": "a number below {lt}",
    "less_than_equal": "a number of at most {le}",
    "multiple_of": "a multiple of {multiple_of}",
    "string_too_short": "{min_length} or more characters",
    "string_too_long": "at most {max_length} characters",
    "too_short": "{min_length} or more entries",
    "too_long": "at most {max_length} entries",
    "literal_error enum": "{expected}",
    "union_tag_not_found": "the key {discriminator}",
    "union_tag_invalid": "one of {expected_tags} under {discriminator}",
}
BY_TYPE = {kind: wanted for kinds, wanted in WANTED.items() for kind in kinds.split()}


class Mistake(ValueError):
    """What a validator raises about one of the values under it. `keys` lead there from what it validates."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = tuple(map(str, keys))


def mistakes_in(error: ValidationError, given: Any) -> list[Mistake]:
    """A mistake for each value of `given` that `error` complains of. Its keys are all in `given`.

    A value that may take several forms gets one mistake, which lists them.
    """
    complaints: dict[tuple[str, ...], list[ErrorDetails]] = {}
    for details in error.errors():
        complaints.setdefault(_keys_of(details, given), []).append(details)
    return [Mistake(_message(some), *keys) for keys, some in complaints.items()]


def sentence(mistake: Mistake) -> str:
    """A mistake's message with its closing mark."""
    return str(mistake) if str(mistake).endswith(("?", ".")) else f"{mistake}."


def _keys_of(details: ErrorDetails, given: Any) -> tuple[str, ...]:
    """Where a complaint lies, less the steps that pydantic adds for the forms of a union."""
    cause = details.get("ctx", {}).get("error")
    steps = [*map(str, details["loc"]), *(cause.keys if isinstance(cause, Mistake) else ())]
    keys = []
    for number, step in enumerate(steps):
        children = _children(given)
        # A form can have the name of a key, as the trigger `python` has.
        is_form = not _children(children.get(step)) and any(key in children for key in steps[number + 1 :])
        if step in children and not is_form:
            keys.append(step)
            given = children[step]
    # A validator of several keys starts its message with the one to change.
    subject = re.match(r"`?(\w+)", str(cause or ""))
    return (*keys, subject[1]) if subject and subject[1] in _children(given) else tuple(keys)


def _children(value: Any) -> dict[str, Any]:
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {str(key): child for key, child in items}


def _message(complaints: Sequence[ErrorDetails]) -> str:
    first = complaints[0]
    if ours := [details["ctx"]["error"] for details in complaints if details["type"] == "value_error"]:
        return str(ours[0])
    if missing := [details["loc"][-1] for details in complaints if details["type"] == "missing"]:
        if isinstance(missing[-1], int):
            return f"this needs a list of {missing[-1] + 1} entries"
        return f"add the key{'s' * (len(missing) > 1)} {', '.join(f'`{key}`' for key in missing)}"
    wanted = ", or ".join(dict.fromkeys(map(_wanted, complaints)))
    value = first["input"]
    if value is None or value == "":
        return f"this is empty, and needs {wanted}"
    got = "a list" if isinstance(value, list) else "keys and values"
    if first["type"] in ("too_short", "too_long"):
        got = str(first["ctx"]["actual_length"] or "none")
    elif not isinstance(value, dict | list):
        got = f"`{textwrap.shorten(str(value), 60, placeholder='...')}`"
    return f"this {'name ' * (first['loc'][-1:] == ('[key]',))}needs {wanted}, not {got}"


def _wanted(details: ErrorDetails) -> str:
    context = {
        name: f"{value:,.12g}" if isinstance(value, int | float) else str(value).replace("'", "`")
        for name, value in details.get("ctx", {}).items()
    }
    return BY_TYPE.get(details["type"], "another kind of value").format(**context)
