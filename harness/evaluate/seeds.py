"""The mean and spread of each figure over the seeds of a grid.

The counts of several seeds are never added up. The same clips recur under them, so a pooled interval would be
too narrow.
"""

import statistics
from collections import ChainMap, defaultdict
from collections.abc import Iterable

from harness.config.expect import PLAIN_NUMBERS
from harness.config.session import Session
from harness.results import Rate, Row, wording
from harness.results.grid import SEED, SeedRow, Spread
from harness.results.wakes import FalseAccepts


def over_seeds(session: Session, rows: Iterable[Row]) -> list[SeedRow]:
    """A summary of each group of rows that differ only in their seed. Empty if the grid has no seeds."""
    groups = defaultdict(list)
    for row in rows:
        if repeat := session.repeats.get(row.condition):
            groups[row.target, repeat.of, row.recorder, row.detector, row.attack].append(row)
    summaries = []
    for (target, condition, recorder, detector, attack), group in groups.items():
        place = {axis: at for axis, at in session.place(group[0].condition).items() if axis != SEED}
        variant = session.variants.get(target, {}).get(attack or "")
        figures = [_figures(row) for row in group]
        summaries.append(
            SeedRow(
                target=target,
                condition=condition,
                recorder=recorder,
                detector=detector,
                attack=attack,
                place=place | (variant.place if variant else {}),
                seeds=[session.repeats[row.condition].seed for row in group],
                conditions=[row.condition for row in group],
                figures={
                    name: spread([each.get(name) for each in figures]) for name in dict(ChainMap(*figures))
                },
            )
        )
    return summaries


def spread(values: list[float | None]) -> Spread:
    known = [value for value in values if value is not None]
    return Spread(
        values=values,
        n=len(known),
        mean=statistics.mean(known) if known else None,
        sd=statistics.stdev(known) if len(known) > 1 else None,
        min=min(known, default=None),
        max=max(known, default=None),
    )


def _figures(row: Row) -> dict[str, float | None]:
    names = [name for name, value in row if isinstance(value, Rate | FalseAccepts)]
    return {name: wording.value(row, name) for name in (*names, *PLAIN_NUMBERS)}
