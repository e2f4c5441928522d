"""The model's replies as arrays, and the cache that keeps them from one call to the next."""

import hashlib
import json
from collections.abc import MutableMapping, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from step.clips import CheckedClip
from step.model import Label, Reading

# Part of every cache key. Raise it whenever a probe's sound changes while its `repr` does not.
PROBES_VERSION = 2
QUESTION_BITS = 48
# Labels are given by their places in a `Names`. `value` is a margin, or an entropy.
REPLY = np.dtype([("answer", np.intp), ("challenger", np.intp), ("value", np.float32)])

Replies = NDArray[np.void]
Keys = NDArray[np.int64]
"""A key is a clip's row in its group, followed by the `QUESTION_BITS` of what was asked about it."""


class Names:
    """Numbers the labels that a model gives, so that arrays of integers can hold them."""

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self._places: dict[Label, int] = {}

    def places(self, labels: Sequence[Label] | NDArray[np.intp]) -> NDArray[np.intp]:
        if isinstance(labels, np.ndarray):
            distinct, which = np.unique(labels, return_inverse=True)
            return self.places(distinct.tolist())[which]
        for label in dict.fromkeys(labels):
            if self._places.setdefault(label, len(self.labels)) == len(self.labels):
                self.labels.append(label)
        return np.fromiter(map(self._places.__getitem__, labels), np.intp, len(labels))

    def at(self, places: NDArray[np.intp]) -> list[Label]:
        return list(map(self.labels.__getitem__, places.tolist()))

    def replies(self, reading: Reading) -> Replies:
        replies = np.empty(len(reading.values), REPLY)
        replies["answer"], replies["value"] = self.places(reading.labels), reading.values
        challengers = reading.challengers
        replies["challenger"] = replies["answer"] if challengers is None else self.places(challengers)
        return replies


@lru_cache(maxsize=4096)
def question(*parts: object) -> int:
    """A number that stands for `parts` in the cache. The numbers of two things combine by exclusive or."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[: QUESTION_BITS // 8])


class Memory:
    """What a cache holds about one group of clips, and what is added to that.

    The cache has one entry for each clip: four JSON lists, of questions, answers, challengers and values. So
    its size does not depend on the number of classes, and all methods can share it.
    """

    def __init__(
        self, cache: MutableMapping[str, str], clips: list[CheckedClip], sample_rate: int, names: Names
    ) -> None:
        self._cache, self._names = cache, names
        self._entries = [f"{PROBES_VERSION}:{sample_rate}:{clip.digest}" for clip in clips]
        stored = [json.loads(cache.get(entry) or "[[],[],[],[]]") for entry in self._entries]
        keys, answers, challengers, values = (list(chain(*column)) for column in zip(*stored, strict=True))
        counts = [len(entry[0]) for entry in stored]
        self._keys = np.array(keys, np.int64) | np.arange(len(clips)).repeat(counts) << QUESTION_BITS
        self._replies = np.empty(len(keys), REPLY)
        self._replies["answer"], self._replies["challenger"] = map(names.places, (answers, challengers))
        self._replies["value"] = values
        self._changed: set[int] = set()

    def recall(self, keys: Keys, replies: Replies) -> NDArray[np.bool_]:
        """Fill in the `replies` that are known, and mark those that are not."""
        places = self._keys.searchsorted(keys)
        known = np.append(self._keys, -1)[places] == keys
        replies[known] = self._replies[places[known]]
        return ~known

    def keep(self, keys: Keys, replies: Replies) -> None:
        self._changed.update((keys >> QUESTION_BITS).tolist())
        self._keys, places = np.unique(np.concatenate([self._keys, keys]), return_index=True)
        self._replies = np.concatenate([self._replies, replies])[places]

    def store(self) -> None:
        ends = self._keys.searchsorted(np.arange(len(self._entries) + 1) << QUESTION_BITS).tolist()
        columns = (
            (self._keys % 2**QUESTION_BITS).tolist(),
            self._names.at(self._replies["answer"]),
            self._names.at(self._replies["challenger"]),
            self._replies["value"].tolist(),
        )
        for row in sorted(self._changed):
            entry = [column[ends[row] : ends[row + 1]] for column in columns]
            self._cache[self._entries[row]] = json.dumps(entry, separators=(",", ":"))
