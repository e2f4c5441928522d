"""Conditions, as a session lists them and as a grid makes them."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, ValidationInfo

from harness.io.yaml import S, Spec
from harness.rig.simulated import SimulateSpec
from harness.rig.specs import NoiseSpec

Place = dict[str, float | str]
"""Where a condition lies on each axis of the grid."""


class ConditionSpec(Spec):
    level_db: float = Field(default=0.0, ge=-80, le=40)
    """Added to the playback gain."""
    noise: NoiseSpec | None = None
    prompt: str | None = None
    """What a person must do before this condition is played, such as moving the microphones."""
    simulate: dict[str, Any] = Field(default_factory=dict)
    """Settings that replace those of every simulated recorder."""


def expand_grid(
    grid: dict[str, list[Any]], info: ValidationInfo
) -> Iterator[tuple[str, Place, ConditionSpec]]:
    """A named condition for each combination of values."""
    for values in itertools.product(*grid.values()):
        settings = dict(zip(grid, values, strict=True))
        place = {axis: _coordinate(value) for axis, value in settings.items()}
        name = " ".join(
            f"{axis}={at:g}" if isinstance(at, float) else f"{axis}={at}" for axis, at in place.items()
        )
        given = {"level_db": settings.pop("level_db", 0.0), "simulate": settings}
        yield name, place, _validated(ConditionSpec, given, "grid", info)


def _coordinate(value: object) -> float | str:
    """A grid value as a plot's axis shows it: a number, a file's bare name, or the text itself."""
    text = "none" if value is None else str(value)
    try:
        return float(text)
    except ValueError:
        return Path(text.replace("\\", "/")).stem if isinstance(value, str) else text


def override(base: SimulateSpec, changes: dict[str, Any], where: str, info: ValidationInfo) -> SimulateSpec:
    if not changes:
        return base
    given = {key: getattr(base, key) for key in base.model_fields_set}
    return _validated(SimulateSpec, given | changes, where, info)


def _validated(spec: type[S], settings: dict[str, Any], where: str, info: ValidationInfo) -> S:
    """Validate settings that were put together from several places in the file."""
    try:
        return spec.model_validate(settings, context=info.context)
    except ValidationError as error:
        mistake = error.errors()[0]
        key = mistake.get("ctx", {}).get("key") or "".join(map(str, mistake["loc"][:1]))
        raise ValueError(
            f"{where}{'.' if key else ''}{key}: {mistake['msg'].removeprefix('Value error, ')}"
        ) from None
