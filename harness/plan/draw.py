"""Seeded draws of clips. A draw is a prefix of an order, so a larger count only adds clips."""

import math
from collections import Counter
from collections.abc import Mapping

from harness.io.storage import key_of


def draw_order(labels: Mapping[str, str], seed: int, mix: Mapping[str, int] | None = None) -> list[str]:
    """Order clips so that every prefix holds the labels in the proportions of `mix`.

    Args:
        labels: each clip's label, by a hash of the clip. Names of files and labels do not affect the order.
        seed: decides which clips of a label come first.
        mix: a count for each label. Labels that it lacks come last. By default, all labels are equal.
    """
    drawn: Counter[str] = Counter()
    places = {}
    for digest in sorted(labels, key=lambda digest: key_of(seed, digest)):
        label = labels[digest]
        share = 1 if mix is None else mix.get(label, 0)
        places[digest] = (drawn[label] + 0.5) / share if share else math.inf, drawn[label]
        drawn[label] += 1
    return sorted(places, key=places.__getitem__)


def mix_of_draw(sizes: Counter[str], count: int | None) -> dict[str, int]:
    """About how many clips of each label a balanced draw of `count` holds, since small labels run out."""
    level, left = max(sizes.values()), count or sizes.total()
    for done, size in enumerate(sorted(sizes.values())):
        if size * (len(sizes) - done) >= left:
            level = math.ceil(left / (len(sizes) - done))
            break
        left -= size
    return {label: min(size, level) for label, size in sizes.items()}
