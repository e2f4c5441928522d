"""Puts a method's probes to the model, many clips at a time, and never asks what the cache already holds.

Clips are probed in groups, round after round. All the work of a round is done on arrays, and all its probes
share batches, so the time spent in Python hardly grows with the number of clips.
"""

from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from step.batch import Batch, Part
from step.carriers import Carriers, fit_length
from step.clips import CheckedClip, Samples, groups_of
from step.ladder import shortened
from step.memory import QUESTION_BITS, REPLY, Keys, Memory, Names, Replies, question
from step.method import Flags, Method, Responses
from step.model import Differs, Label, Model, Reading, read
from step.pace import Pace
from step.probes import Blend
from step.sketch import sketch

Places = NDArray[np.intp]

# The samples in a group. On a CPU its transforms should fit the cache. A GPU needs enough for long kernels.
CPU_GROUP, GPU_GROUP = 2**20, 2**24


@dataclass
class Prober:
    """Asks one model about clips, and keeps its replies in the cache `answers`, if there is one."""

    model: Model
    sample_rate: int
    seed: int
    device: torch.device
    differs: Differs
    answers: MutableMapping[str, str] | None
    labels_only: bool
    """Whether a defence, which calls the model itself, is kept from its scores."""
    idle_label: Label | None = None
    """The answer with which the model does nothing, and which no attacker therefore wants."""
    pace: Pace = field(init=False)

    def __post_init__(self) -> None:
        self.pace = Pace(self.model, self.device)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Cache answers for the length of the block, even if the caller gave no cache."""
        given = self.answers
        self.answers = {} if given is None else given
        try:
            yield
        finally:
            self.answers = given

    def groups(
        self, clips: Iterable[CheckedClip], length_of: Callable[[CheckedClip], int] = len
    ) -> Iterator[list[CheckedClip]]:
        """Groups of clips whose probes have one length."""
        return groups_of(clips, length_of, CPU_GROUP if self.device.type == "cpu" else GPU_GROUP)

    def labels_of(self, clips: Iterable[CheckedClip]) -> dict[int, Label]:
        """The model's label for each clip, by the clip's index."""
        labels: dict[int, Label] = {}
        for some in self.groups(clips):
            with self._group(some, len(some[0])) as group:
                answers = group.names.at(group.unchanged()["answer"])
            labels.update(zip((clip.index for clip in some), answers, strict=True))
        return labels

    def respond(
        self,
        clips: list[CheckedClip],
        length: int,
        method: Method,
        carriers: Carriers,
        wanted: Callable[[Responses], Flags],
        labels: list[Label] | None = None,
    ) -> Responses:
        """Ask probes of `length` samples about the clips, until nothing more is `wanted`."""
        with self._group(clips, length) as group:
            rounds = _Rounds(group, method, carriers, labels)
            while (chosen := wanted(rounds.responses) & ~rounds.responses.asked).any():
                rounds.ask(chosen)
            return rounds.responses

    @contextmanager
    def _group(self, clips: list[CheckedClip], length: int) -> Iterator["_Group"]:
        group = _Group(self, clips, length)
        try:
            yield group
        finally:
            if group.memory:
                group.memory.store()


class _Group:
    """Clips whose probes have one length, and what is known of them."""

    def __init__(self, prober: Prober, clips: list[CheckedClip], length: int) -> None:
        self.prober, self.clips, self.length, self.names = prober, clips, length, Names()
        cache = prober.answers
        self.memory = None if cache is None else Memory(cache, clips, prober.sample_rate, self.names)

    @cached_property
    def batch(self) -> Batch:
        rate = self.prober.sample_rate
        sounds = [shortened(clip.array, self.length, rate) for clip in self.clips]
        return Batch(self._stacked(sounds), rate, self.prober.seed)

    def _stacked(self, sounds: list[Samples]) -> Tensor:
        """The sounds go to a GPU a few at a time, from pinned memory, while the next are being gathered."""
        device, length, pieces = self.prober.device, len(sounds[0]), []
        is_cuda, step = device.type == "cuda", max(1, CPU_GROUP // length)
        for some in (sounds[start : start + step] for start in range(0, len(sounds), step)):
            rows = torch.empty(len(some), length, dtype=torch.float32, device="cpu", pin_memory=is_cuda)
            np.concatenate(some, out=rows.numpy().ravel())
            pieces.append(rows.to(device, non_blocking=is_cuda))
        return torch.cat(pieces) if len(pieces) > 1 else pieces[0]

    def part(self, rows: Places) -> Batch:
        return self.batch if len(rows) == len(self.clips) else Part(self.batch, self.on_device(rows))

    def on_device(self, indices: Places) -> Tensor:
        return torch.from_numpy(indices).to(
            self.prober.device, non_blocking=self.prober.device.type == "cuda"
        )

    def replies(self, keys: Keys, ask: Callable[[Flags], Reading]) -> Replies:
        """A reply for each key. `ask` is given those that the cache lacks."""
        replies = np.empty(len(keys), REPLY)
        new = self.memory.recall(keys, replies) if self.memory else np.ones(len(keys), bool)
        if new.any():
            replies[new] = self.names.replies(ask(new))
            if self.memory:
                self.memory.keep(keys[new], replies[new])
        return replies

    def unchanged(self) -> Replies:
        """What the model says of each clip as it is, at its exact length."""
        lengths = np.fromiter(map(len, self.clips), np.intp)
        order = lengths.argsort(kind="stable")

        def whole(rows: Places) -> Tensor:
            if lengths[rows[0]] == self.length:
                return self.part(rows).samples
            return self._stacked([self.clips[row].array for row in rows])

        def ask(new: Flags) -> Reading:
            rows = order[new]
            runs = np.split(rows, np.flatnonzero(np.diff(lengths[rows])) + 1)
            return read(self.prober.pace.outputs(map(whole, runs)))

        return self.replies(order << QUESTION_BITS, ask)[order.argsort()]

    def differ(self, labels: Places, answers: Places) -> Flags:
        """Whether each answer counts as a flip from its label. Each pair is judged once."""
        names = self.names.labels
        pairs, which = np.unique(labels * len(names) + answers, return_inverse=True)
        sides = (self.names.at(side) for side in np.divmod(pairs, len(names)))
        return np.fromiter(map(self.prober.differs, *sides), bool, len(pairs))[which]


class _Rounds:
    """One method's probing of one group."""

    def __init__(self, group: _Group, method: Method, carriers: Carriers, labels: list[Label] | None) -> None:
        self.group, self.method, self.carriers = group, method, carriers
        unchanged = group.unchanged() if method.reads_margins or not labels else None
        if unchanged is not None and not labels:
            labels = group.names.at(unchanged["answer"])
        assert labels
        self.own = group.names.places(labels)
        self.responses = Responses.empty(labels, len(method.probes), group.names.labels)
        if unchanged is not None and method.reads_margins:
            self._note_margins(slice(None), 0, unchanged)
        if method.reads_sketches:
            self.responses = replace(self.responses, sketches=sketch(group.batch))
        # The last place stands for no carrier, which a pick of -1 finds.
        self.carried = np.append(group.names.places(carriers.labels), -1)
        self.picks = self._pick_carriers()

    def ask(self, chosen: Flags) -> None:
        """Fill in the `chosen` cells of the responses."""
        group, method, responses = self.group, self.method, self.responses
        columns, rows = np.nonzero(chosen.T)
        picks = self.picks[rows, columns]

        def ask(new: Flags) -> Reading:
            classes = np.array([name if isinstance(name, int) else 0 for name in group.names.labels])
            outputs = group.prober.pace.outputs(self._render(rows[new], columns[new]))
            return read(outputs, classes[self.own[rows[new]]], entropy=method.reads_entropy)

        keys = rows << QUESTION_BITS
        replies = group.replies(keys | self._questions(columns, picks) if group.memory else keys, ask)
        responses.asked[rows, columns] = True
        responses.answers[rows, columns] = replies["answer"]
        if method.reads_entropy:
            responses.entropies[rows, columns] = replies["value"]
            return
        responses.flipped[rows, columns] = group.differ(self.own[rows], replies["answer"])
        responses.to_carrier[rows, columns] = replies["answer"] == self.carried[picks]
        if method.reads_margins:
            self._note_margins(rows, 1 + columns, replies)

    def _note_margins(self, rows: Places | slice, columns: Places | int, replies: Replies) -> None:
        self.responses.margins[rows, columns] = replies["value"]
        self.responses.challengers[rows, columns] = replies["challenger"]

    def _pick_carriers(self) -> Places:
        """[clips, probes]: the carrier that each probe mixes in, or -1."""
        group, picks = self.group, np.full(self.responses.asked.shape, -1)
        blends = {at: probe for at, probe in enumerate(self.method.probes) if isinstance(probe, Blend)}
        if blends:
            anyone = rivals = self.carriers.draws(group.clips, group.batch.samples, group.prober.seed)
            if any(probe.rival for probe in blends.values()):
                rivals = anyone.only(group.differ(self.own[:, None], self.carried[:-1]))
            for column, probe in blends.items():
                picks[:, column] = (rivals if probe.rival else anyone).pick(probe.draw)
        return picks

    def _questions(self, columns: Places, picks: Places) -> Keys:
        setting = (self.group.length, self.group.prober.seed, self.method.reads_entropy)
        probes = np.array([question(repr(probe), *setting) for probe in self.method.probes])
        return probes[columns] ^ np.array([*map(question, self.carriers.digests), 0])[picks]

    def _render(self, rows: Places, columns: Places) -> Iterator[Tensor]:
        """The sounds for these cells, which come column by column."""
        starts = np.flatnonzero(np.diff(columns, prepend=-1))
        batch, last = self.group.batch, rows[:0]
        for column, some in zip(columns[starts].tolist(), np.split(rows, starts[1:]), strict=True):
            if not np.array_equal(some, last):
                batch, last = self.group.part(some), some
            probe = self.method.probes[column]
            if isinstance(probe, Blend):
                yield probe.render(batch, self._carriers(self.picks[some, column], batch.length))
            else:
                yield probe.render(batch)

    def _carriers(self, picks: Places, length: int) -> Tensor:
        """Carriers are cropped before they are picked, and looped afterwards, to copy the least."""
        cropped = fit_length(self.carriers.on_device, min(length, self.carriers.samples.shape[1]))
        return fit_length(cropped.index_select(0, self.group.on_device(picks)), length)
