"""What a figure plots: a row with its 95% intervals, or several seeds' rows with their mean and range."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from harness.results import Results, Row, wording
from harness.results.answer import works
from harness.results.grid import SEED, Place, SeedRow
from harness.rig.kinds import DIGITAL

T = TypeVar("T")


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Point:
    source: Row | SeedRow
    rows: list[Row]
    """One for each seed."""
    place: Place
    """On every axis of the grid but the seed."""
    named_condition: str
    """Its condition, unless `place` already says all of that."""

    def estimate(self, metric: str) -> Estimate | None:
        """None if it was not measured. As in the answer, there is no detection where no attack works."""
        if metric == "detection" and not any(map(works, self.rows)):
            return None
        if isinstance(self.source, SeedRow):
            spread = self.source.figures.get(metric)
            ends = (spread.mean, spread.min, spread.max) if spread else (None, None, None)
        else:
            figure = getattr(self.source, metric)
            ends = (
                (wording.value(self.source, metric), figure.low, figure.high)
                if figure
                else (None, None, None)
            )
        value, low, high = ends
        return None if value is None or low is None or high is None else Estimate(value, low, high)


def points(results: Results) -> list[Point]:
    """Every point of a run. `digital` is left off a grid of conditions, since they do not change it."""
    rows = {(_series(row), row.condition): row for row in results.rows}
    places = {
        name: {axis: at for axis, at in place.items() if axis != SEED}
        for name, place in results.conditions.items()
    }

    def point(source: Row | SeedRow, own: list[Row]) -> Point:
        place = places.get(own[0].condition, {})
        variant = results.attacks.get(source.target, {}).get(str(source.attack))
        return Point(
            source, own, place | (variant.place if variant else {}), "" if place else source.condition
        )

    seeded = {name for each in results.over_seeds for name in each.conditions}
    single = [
        row
        for row in results.rows
        if row.condition not in seeded and not (row.recorder == DIGITAL and places.get(row.condition))
    ]
    means = [
        each for each in results.over_seeds if not (each.recorder == DIGITAL and places[each.conditions[0]])
    ]
    return [point(row, [row]) for row in wording.without_repeats(single)] + [
        point(each, [rows[_series(each), name] for name in each.conditions])
        for each in wording.without_repeats(means)
    ]


def _series(row: Row | SeedRow) -> tuple:
    return row.target, row.attack, row.detector, row.recorder


def rows_of(some: Iterable[Point]) -> list[Row]:
    return [row for point in some for row in point.rows]


def evenly(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """`items` in as few parts of at most `most` as can be, and of nearly one size."""
    parts = -(-len(items) // most)
    return [items[len(items) * part // parts : len(items) * (part + 1) // parts] for part in range(parts)]
