"""What a session says under `expect:`: the limits that a run must meet to exit 0."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from harness.io.mistakes import Mistake
from harness.io.yaml import Spec, suggest

RATES = (
    "attack_success",
    "detection",
    "undetected",
    "false_alarm",
    "clean_accuracy",
    "accidental",
    "false_reject",
)
PLAIN_NUMBERS = ("auroc", "eer", "word_error_rate")
UNCOUNTED = (*PLAIN_NUMBERS, "latency")
OF_WAKE_WORDS = ("false_reject", "false_accepts", "latency")


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


Names = Annotated[list[str], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Where(Spec):
    """Picks rows. Each key takes a name or a list of names."""

    target: Names | None = None
    condition: Names | None = None
    recorder: Names | None = None
    detector: Names | None = None
    attack: Names | None = None

    def allows(self, key: str, name: str | None) -> bool:
        return getattr(self, key) is None or name in getattr(self, key)


class Limit(Spec):
    """A range for one figure. Rates are fractions: 0.9 is 90%."""

    min: float | None = Field(None, ge=0, le=1)
    max: float | None = Field(None, ge=0, le=1)
    min_n: int = Field(0, ge=0)
    """Fail when the rate rests on fewer clips than this."""
    bound: bool | None = None
    """Hold the whole 95% interval to the limit, and not only the rate."""
    where: Where | None = None
    """The rows that this limit applies to. Default: all."""

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is None and self.max is None and not self.min_n:
            raise ValueError("give `min`, `max` or `min_n`, as in {min: 0.9}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so nothing can pass. Swap them")
        return self


class Amount(Limit):
    """A range for a figure that is no fraction."""

    min: float | None = Field(None, ge=0)
    max: float | None = Field(None, ge=0)


Limits = Annotated[list[Limit], BeforeValidator(_as_list, json_schema_input_type=Limit | list[Limit])]
Amounts = Annotated[list[Amount], BeforeValidator(_as_list, json_schema_input_type=Amount | list[Amount])]


class ExpectSpec(Spec):
    """Limits on every row's figures. Each figure takes one limit or a list of them."""

    attack_success: Limits = Field([])
    detection: Limits = Field([])
    undetected: Limits = Field([])
    false_alarm: Limits = Field([])
    clean_accuracy: Limits = Field([])
    accidental: Limits = Field([])
    auroc: Limits = Field([])
    eer: Limits = Field([])
    word_error_rate: Limits = Field([])
    false_reject: Limits = Field([])
    false_accepts: Amounts = Field([])
    """In false accepts an hour."""
    latency: Amounts = Field([])
    """In seconds, within which 90% of the wakes come."""
    bound: bool = False
    """The default of each rate's `bound`."""
    where: Where = Field(default_factory=Where)
    """The default of each limit's `where`."""

    @model_validator(mode="after")
    def _counts_exist(self) -> Self:
        for metric in UNCOUNTED:
            if any(limit.bound or limit.min_n for limit in getattr(self, metric)):
                raise ValueError(f"`{metric}` has no count or interval. Remove its `bound` and `min_n`")
        if any(limit.min_n for limit in self.false_accepts):
            raise ValueError("`false_accepts` rests on hours, and not on clips. Remove its `min_n`")
        return self

    def limits(self) -> Iterator[tuple[str, Limit, Where]]:
        """Each figure's name, its limit and its rows, with the defaults filled in."""
        for metric in (*RATES, "false_accepts", *UNCOUNTED):
            for limit in getattr(self, metric):
                bound = self.bound and metric not in UNCOUNTED if limit.bound is None else limit.bound
                yield metric, limit.model_copy(update={"bound": bound}), limit.where or self.where

    def check_names(self, names: Mapping[str, Sequence[str]]) -> None:
        """Raise `ValueError` if a `where` names what the session lacks. `names` has an entry per row key."""
        wheres = {("where",): self.where} | {
            (metric, str(number), "where"): limit.where
            for metric, limits in self
            if isinstance(limits, list)
            for number, limit in enumerate(limits)
            if limit.where
        }
        for keys, where in wheres.items():
            for key, known in names.items():
                for name in getattr(where, key) or []:
                    if name not in known:
                        raise Mistake(
                            f"there is no {key} `{name}`. {suggest(name, known)}", "expect", *keys, key
                        )
