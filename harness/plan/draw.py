"""Seeded draws of clips, balanced over labels."""

from collections import Counter
from collections.abc import Mapping

from harness.io.storage import key_of


def balanced_order(labels: Mapping[str, str], seed: int) -> list[str]:
    """Order clips, given as digest and label, so that every prefix is a draw balanced over labels.

    A larger count therefore only adds clips. Names of files and labels play no part.
    """
    drawn: Counter[str] = Counter()
    rounds = {}
    for digest in sorted(labels, key=lambda digest: key_of(seed, digest)):
        rounds[digest] = drawn[labels[digest]]
        drawn[labels[digest]] += 1
    return sorted(rounds, key=rounds.__getitem__)
