"""What a session says under `detectors:`."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from harness.config.targets import Name
from harness.io.yaml import Spec, suggest
from step import METHODS, QUERIES


def _known_method(method: str) -> str:
    if method not in METHODS:
        raise ValueError(f"there is no method `{method}`. {suggest(method, list(METHODS))}")
    return method


class DetectorSpec(Spec):
    method: Annotated[str, AfterValidator(_known_method)] = "step"
    """Absent means the detector's name if that is a method, and otherwise `step`."""
    false_alarm_rate: float = Field(default=0.05, gt=0, lt=1)
    max_queries: int | None = Field(default=None, ge=2)
    """The most queries for one clip."""
    calibrate_on: str | None = None
    """A recorder, a condition or `recorder/condition` whose reference clips calibrate every row."""

    @model_validator(mode="after")
    def _enough_queries(self) -> Self:
        if self.method != "step" and self.max_queries and self.max_queries < QUERIES[self.method]:
            raise ValueError(f"`{self.method}` needs {QUERIES[self.method]} queries. Remove `max_queries`")
        return self


def _methods_from_names(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return {
        name: {"method": name} | (keys or {}) if name in METHODS and isinstance(keys, dict | None) else keys
        for name, keys in given.items()
    }


Detectors = Annotated[dict[Name, DetectorSpec], BeforeValidator(_methods_from_names)]


def default_detectors() -> Detectors:
    return {"step": DetectorSpec()}
