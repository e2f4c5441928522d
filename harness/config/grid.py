"""A session's `grid`. Its axes make conditions, repeats of the conditions, and variants of the attacks.

| Axis                         | Each value makes                                                        |
|------------------------------|-------------------------------------------------------------------------|
| `level_db`, `simulate:` keys | a condition                                                             |
| `seed`                       | a repeat of every condition, with clips of its own                      |
| `[ATTACK.]trigger.KEY`       | an attack, which shares the benign clips and the detectors of the others |
"""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, ValidationInfo

from harness.config.conditions import ConditionSpec, changed
from harness.config.targets import AttackSpec, TargetSpec
from harness.io.mistakes import Mistake, mistakes_in
from harness.io.places import SEED, Place, Variant
from harness.io.yaml import suggest
from harness.rig.simulated import SimulateSpec
from harness.triggers import TriggerSpec

T = TypeVar("T")
Axes = Mapping[str, list[Any]]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
TRIGGER = "trigger."


def is_trigger_axis(axis: str) -> bool:
    return f".{TRIGGER}" in f".{axis}"


def is_attacker_axis(axis: str) -> bool:
    return axis.partition(".")[0] == "attacker"


def is_attack_axis(axis: str) -> bool:
    return is_trigger_axis(axis) or is_attacker_axis(axis)


def seeds_of(grid: Axes) -> list[int]:
    given = grid.get(SEED, [])
    try:
        seeds = TypeAdapter(list[Seed]).validate_python(given)
    except ValidationError as error:
        raise Mistake(str(mistakes_in(error, given)[0]), "grid", SEED) from None
    if len(set(seeds)) < len(seeds):
        raise Mistake("a seed is given twice, and would count as two runs. Remove one", "grid", SEED)
    return seeds


def conditions_of(grid: Axes, info: ValidationInfo) -> Iterator[tuple[str, Place, ConditionSpec]]:
    """A named condition for each combination of values on the axes that describe the air."""
    axes = {axis: values for axis, values in grid.items() if axis != SEED and not is_trigger_axis(axis)}
    for axis in axes:
        if axis.partition(".")[0] not in (known := [SEED, "level_db", *SimulateSpec.model_fields]):
            raise Mistake(f"unknown axis. {suggest(axis, [f'{TRIGGER}KEY', *known])}", "grid", axis)
    for settings in _combinations(axes) if axes else ():
        place = _place(settings)
        level = {"level_db": settings.pop("level_db")} if "level_db" in settings else {}
        try:
            condition = changed(ConditionSpec(), level, ConditionSpec, info)
        except Mistake as mistake:
            raise Mistake(str(mistake), "grid", *mistake.keys) from None
        yield _name(place), place, condition.model_copy(update={"simulate": settings})


def vary_attacks(
    grid: Axes, targets: Mapping[str, TargetSpec], info: ValidationInfo
) -> dict[str, dict[str, Variant]]:
    """Replace each attack that an axis applies to with its variants. Returns those, by target and name."""
    variants: dict[str, dict[str, Variant]] = {}
    unused = {axis for axis in grid if is_trigger_axis(axis)}
    for target, spec in targets.items():
        attacks: dict[str, AttackSpec] = {}
        for name, attack in spec.attacks.items():
            axes = _axes_of(name, attack, grid)
            unused -= set(axes.values())
            for settings in _combinations({key: grid[axis] for key, axis in axes.items()}):
                place = _place(settings)
                own_name = f"{name} {_name(place)}" if axes else name
                add_once(attacks, own_name, _varied(attack, settings, axes, info) if axes else attack)
                if axes:
                    place = {TRIGGER + key: at for key, at in place.items()}
                    variants.setdefault(target, {})[own_name] = Variant(of=name, place=place)
        spec.attacks.clear()
        spec.attacks.update(attacks)
    for axis in sorted(unused):
        raise Mistake(f"no attack's trigger has this setting. {_cure(axis, targets, variants)}", "grid", axis)
    return variants


def add_once(named: dict[str, T], name: str, value: T) -> None:
    if name in named:
        raise ValueError(f"`grid` makes `{name}` twice. Give its values, and its files, different names")
    named[name] = value


def _axes_of(name: str, attack: AttackSpec, grid: Axes) -> dict[str, str]:
    """The axis for each setting of an attack's trigger that the grid varies. One that names it wins."""
    found: dict[str, str] = {}
    for prefix in (TRIGGER, f"{name}.{TRIGGER}"):
        keys = {axis.removeprefix(prefix): axis for axis in grid if axis.startswith(prefix)}
        found |= {key: axis for key, axis in keys.items() if key in _settings(attack.trigger)}
    return found


def _settings(value: object) -> list[str]:
    """The dotted key of every setting within `value`."""
    if isinstance(value, BaseModel):
        value = {key: item for key, item in value if key != "kind"}
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    return [
        dotted
        for key, child in children
        for dotted in (str(key), *(f"{key}.{inner}" for inner in _settings(child)))
    ]


def _varied(
    attack: AttackSpec, settings: dict[str, Any], axes: dict[str, str], info: ValidationInfo
) -> AttackSpec:
    assert attack.trigger
    try:
        trigger = changed(attack.trigger, settings, TriggerSpec, info)
    except Mistake as mistake:
        raise Mistake(str(mistake), "grid", *(axes[key] for key in mistake.keys[:1])) from None
    return attack.model_copy(update={"trigger": trigger})


def _cure(axis: str, targets: Mapping[str, TargetSpec], variants: dict[str, dict[str, Variant]]) -> str:
    if f".{TRIGGER}args." in f".{axis}":
        return f"Give `{axis.partition('args.')[2]}` any value under the `args` of each function to vary."
    axes = []
    for target, spec in targets.items():
        for name, attack in spec.attacks.items():
            own = variants.get(target, {}).get(name)
            prefix = TRIGGER if axis.startswith(TRIGGER) else f"{own.of if own else name}.{TRIGGER}"
            axes += [prefix + key for key in _settings(attack.trigger)]
    return suggest(axis, list(dict.fromkeys(axes))) if axes else "Add an attack with a `trigger`."


def _combinations(axes: Axes) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def _place(settings: dict[str, Any]) -> Place:
    return {axis: _coordinate(value) for axis, value in settings.items()}


def _name(place: Place) -> str:
    return " ".join(f"{axis}={_text(at)}" for axis, at in place.items())


def _text(at: float | str) -> str:
    return at if isinstance(at, str) else f"{at:g}"


def _coordinate(value: object) -> float | str:
    """A grid value as a plot's axis shows it: a number, a file's bare name, or the text itself."""
    if isinstance(value, list):
        return f"[{', '.join(_text(_coordinate(item)) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_text(at)}' for key, at in _place(value).items())}}}"
    text = "none" if value is None else str(value)
    try:
        return float(text)
    except ValueError:
        return Path(text.replace("\\", "/")).stem if isinstance(value, str) else text
