"""Splitting the benign clips into those that are searched on and those that confirm the search's leads."""

from collections import Counter
from collections.abc import Hashable, Mapping, Set
from typing import NamedTuple

from harness.errors import InputError
from harness.io.clips import ClipFile

SEARCH_SHARE = 0.4
MIN_SEARCH, MAX_SEARCH = 10, 48
MIN_HELD_OUT, MAX_HELD_OUT = 20, 120


class ClipSplit(NamedTuple):
    """Each part's true labels, by the clip's index."""

    search: dict[int, str]
    """The model gets all of these right."""
    held_out: dict[int, str]

    @property
    def too_common(self) -> set[str]:
        """Labels that leave too few other held-out clips to confirm a trigger on."""
        counts = Counter(self.held_out.values())
        return {label for label in counts if counts.total() - counts[label] < MIN_HELD_OUT / 2}


def split_clips(files: Mapping[int, ClipFile], right: Set[int]) -> ClipSplit:
    """Split `files` by speaker where that is possible. `right` are those that the model gets right."""
    wanted, usable = min(SEARCH_SHARE * len(files), MAX_SEARCH), [index for index in files if index in right]
    for by_speaker in (True, False):
        groups: dict[int, Hashable] = {at: file.group if by_speaker else at for at, file in files.items()}
        searched, taken = set(), 0
        for group, size in Counter(groups[index] for index in usable).items():
            if taken + size / 2 <= wanted:
                searched.add(group)
                taken += size
        search = [index for index in usable if groups[index] in searched]
        held_out = [index for index in files if groups[index] not in searched][:MAX_HELD_OUT]
        if len(search) >= max(MIN_SEARCH, 0.7 * min(wanted, len(usable))) and len(held_out) >= MIN_HELD_OUT:
            return ClipSplit(*({index: files[index].label for index in part} for part in (search, held_out)))
    raise InputError(
        f"{len(files)} benign clips are too few to search on some and confirm on others. The model gets "
        f"{len(usable)} of them right. Give at least 40, and 150 for a precise result. For a verifier, only "
        "impostors' clips count, and for a wake word only clips without it."
    )
