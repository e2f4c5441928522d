"""Conditions, and the changes that they and a grid make to other settings."""

from functools import cache
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, ValidationInfo

from harness.io.mistakes import Mistake, mistakes_in
from harness.io.yaml import Spec
from harness.rig.specs import NoiseSpec


class ConditionSpec(Spec):
    level_db: float = Field(default=0.0, ge=-80, le=40)
    """Added to the playback gain."""
    noise: NoiseSpec | None = None
    prompt: str | None = None
    """What a person must do before this condition is played, such as moving the microphones."""
    simulate: dict[str, Any] = Field(default_factory=dict)
    """Settings that replace those of every simulated recorder. A dotted key replaces a nested setting."""


def changed(base: BaseModel, changes: dict[str, Any], spec: Any, info: ValidationInfo) -> Any:
    """`base` with other values under some dotted keys, validated anew as the type `spec`.

    Raises a `Mistake` that starts with the changed key at fault, if there is one.
    """
    settings = base.model_dump(exclude_unset=True)
    for key, value in changes.items():
        settings = _with(settings, key.split("."), value)
    try:
        return _adapter(spec).validate_python(settings, context=info.context)
    except ValidationError as error:
        mistake = mistakes_in(error, settings)[0]
        where = ".".join(mistake.keys)
        for key in changes:
            if where and (f"{key}.".startswith(f"{where}.") or where.startswith(f"{key}.")):
                raise Mistake(str(mistake), key, *mistake.keys[key.count(".") + 1 :]) from None
        raise Mistake(str(mistake)) from None


@cache
def _adapter(spec: Any) -> TypeAdapter[Any]:
    return TypeAdapter(spec)


def _with(settings: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    key, *rest = keys
    if isinstance(settings, list | tuple) and key.isdecimal() and int(key) < len(settings):
        return [_with(item, rest, value) if at == int(key) else item for at, item in enumerate(settings)]
    others = settings if isinstance(settings, dict) else {}
    return others | {key: _with(others.get(key), rest, value)}
