"""What a session says under `detectors:`."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidationInfo, model_validator

from harness.config.targets import Name
from harness.io.code import EntryPoint, short_name
from harness.io.yaml import Arguments, Spec, suggest
from step import DEFAULT_METHOD, METHODS, MethodInfo


def _known_method(method: str) -> str:
    if method not in METHODS:
        raise ValueError(f"there is no method `{method}`. {suggest(method, list(METHODS))}")
    return method


class DetectorSpec(Spec):
    """A built-in `method`, or a detector of your own under `python`."""

    method: Annotated[str, AfterValidator(_known_method)] = DEFAULT_METHOD
    """Absent means the detector's name if that is a method, and otherwise `step`."""
    python: EntryPoint | None = None
    """`file.py:Class` or `package.module:Class`. It is built as `Class(model, sample_rate, **args)`."""
    args: Arguments = Field({})
    """Keyword arguments of the `python` class."""
    false_alarm_rate: float = Field(default=0.05, gt=0, lt=1)
    """The share of benign clips that may be flagged, on average."""
    max_queries: int | None = Field(default=None, ge=2)
    """The most queries for one clip."""
    mean_queries: int | None = Field(default=None, ge=2)
    """What `step` may spend on a benign clip, on average. Absent means 24."""
    labels_only: bool = False
    """Hide the model's scores from the detector, as the paper's threat model does."""
    calibrate_on: str | None = None
    """A recorder, a condition or `recorder/condition` whose reference clips calibrate every row."""

    _folder: Path = PrivateAttr(default_factory=Path.cwd)

    @model_validator(mode="after")
    def _fits_together(self, info: ValidationInfo) -> Self:
        self._folder = (info.context or {}).get("folder", self._folder)
        if self.python and "method" in self.model_fields_set:
            raise ValueError("give either `method` or `python`")
        if self.args and not self.python:
            raise ValueError("`args` goes with `python`. Remove it")
        if self.mean_queries and (self.python or self.method != "step"):
            raise ValueError("only `step` takes `mean_queries`. Remove it")
        if self.labels_only and self.built_in and self.built_in.reads_scores:
            raise ValueError(f"`{self.method}` needs the model's scores. Remove `labels_only`")
        if self.built_in and self.max_queries and self.max_queries < self.built_in.least_queries:
            raise ValueError(
                f"`{self.method}` needs {self.built_in.least_queries} queries. Remove `max_queries`"
            )
        return self

    @property
    def built_in(self) -> MethodInfo | None:
        """What is known of the method. It is None for a user's code."""
        return None if self.python else METHODS[self.method]

    @property
    def cross_fits(self) -> bool:
        """Whether every reference clip is known to set the threshold, and not only the held-out half."""
        return bool(self.built_in and self.built_in.cross_fits)

    @property
    def folder(self) -> Path:
        """The folder of the session file, where relative paths start."""
        return self._folder

    def settings(self) -> dict[str, Any]:
        """What results store and show, with the detector's title and without any folder."""
        unused = {"method" if self.python else "args"} | (set() if self.labels_only else {"labels_only"})
        shown = self.model_dump(exclude=unused, exclude_none=True)
        if self.built_in:
            return {"title": self.built_in.title} | shown
        name = short_name(str(self.python))
        return {"title": name} | shown | {"python": name}


def _methods_from_names(given: Any) -> Any:
    """A detector that is named after a method, as in `paper: {}`, runs that method."""
    if not isinstance(given, dict):
        return given
    return {
        name: {"method": name} | (keys or {})
        if name in METHODS and isinstance(keys, dict | None) and "python" not in (keys or {})
        else keys
        for name, keys in given.items()
    }


Detectors = Annotated[dict[Name, DetectorSpec], BeforeValidator(_methods_from_names)]


def default_detectors() -> Detectors:
    return {DEFAULT_METHOD: DetectorSpec()}
