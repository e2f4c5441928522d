"""What a session says under `expect:`, and whether each row of a run meets it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from harness import wording
from harness.results import Rate, Results, Row, Verdict
from harness.schema import Spec, suggest

PLAIN_NUMBERS = ("auroc", "eer", "word_error_rate")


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

    def picks(self, row: Row) -> bool:
        return all(self.allows(key, getattr(row, key)) for key in wording.ROW_KEYS)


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

    def breach(self, value: Rate | float | None) -> str | None:
        """Why `value` fails, or None when it passes."""
        low, high = (value, value) if not isinstance(value, Rate) else (value.rate, value.rate)
        if isinstance(value, Rate) and self.bound:
            low, high = value.low, value.high
        if low is None or high is None:
            return "has no clips to measure it on"
        if isinstance(value, Rate) and value.n < self.min_n:
            return f"rests on fewer than {self.min_n} clips"
        verb = "has an interval that reaches" if self.bound else "is"
        if self.min is not None and low < self.min:
            return f"{verb} below the minimum of {100 * self.min:g}%"
        if self.max is not None and high > self.max:
            return f"{verb} above the maximum of {100 * self.max:g}%"
        return None


Limits = Annotated[list[Limit], BeforeValidator(_as_list, json_schema_input_type=Limit | list[Limit])]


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
    bound: bool = False
    """The default of each rate's `bound`."""
    where: Where = Field(default_factory=Where)
    """The default of each limit's `where`."""

    @model_validator(mode="after")
    def _counts_exist(self) -> Self:
        for metric in PLAIN_NUMBERS:
            if any(limit.bound or limit.min_n for limit in getattr(self, metric)):
                raise ValueError(f"`{metric}` has no count or interval. Remove its `bound` and `min_n`")
        return self

    def limits(self) -> Iterator[tuple[str, Limit, Where]]:
        """Each figure's name, its limit and its rows, with the defaults filled in."""
        for metric in wording.TITLES:
            for limit in getattr(self, metric):
                bound = self.bound and metric not in PLAIN_NUMBERS if limit.bound is None else limit.bound
                yield metric, limit.model_copy(update={"bound": bound}), limit.where or self.where

    def check_names(self, names: Mapping[str, Sequence[str]]) -> None:
        """Raise `ValueError` if a `where` names what the session lacks. `names` has an entry per row key."""
        for metric, _, where in self.limits():
            for key, known in names.items():
                for name in getattr(where, key) or []:
                    if name not in known:
                        raise ValueError(
                            f"expect.{metric}: there is no {key} `{name}`. {suggest(name, known)}"
                        )


def judge(expect: ExpectSpec, results: Results) -> list[Verdict]:
    """Apply each limit to each row that it picks. A limit that picks none fails."""
    verdicts = []
    for metric, limit, where in expect.limits():
        rows = list(filter(where.picks, results.rows))
        verdicts += [_verdict(metric, limit, row) for row in rows]
        if not rows:
            message = f"{metric} was checked on no row: its `where` picks none."
            verdicts.append(Verdict(row="no row", metric=metric, passed=False, message=message))
    return verdicts


def _verdict(metric: str, limit: Limit, row: Row) -> Verdict:
    value = getattr(row, metric)
    shown = wording.rate_text(value) if isinstance(value, Rate) else wording.percent(value, 1)
    breach = limit.breach(value)
    subject = metric if shown == wording.NOTHING else f"{metric} {shown}"
    message = f"{subject} {breach or 'is within its limits'}."
    return Verdict(row=wording.row_name(row), metric=metric, passed=breach is None, message=message)
