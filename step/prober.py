"""Puts a method's probes to the model, in full batches, and never asks what the cache already holds."""

import json
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from step.batch import Batch, Rows
from step.carriers import Carriers, fit_length
from step.clips import CheckedClip, equal_length_groups
from step.method import Flags, Method, Responses
from step.model import Differs, Label, Model, ask, ask_with_margins, batch_samples
from step.probes import Blend, Probe

# Part of every cache key. Raise it whenever a probe's sound changes while its `repr` does not.
PROBES_VERSION = 1
UNPERTURBED = ""


@dataclass
class Prober:
    """Asks one model about clips. The cache `answers` holds a JSON object for each clip, keyed by probe.

    Each answer is stored with its margin, whoever asked, so that all methods can share the cache. That is
    three values, however many classes the model has.
    """

    model: Model
    sample_rate: int
    seed: int
    device: torch.device
    differs: Differs
    answers: MutableMapping[str, str] | None
    labels_only: bool
    """Whether a defence, which calls the model itself, is kept from its scores."""

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Cache answers for the length of the block, even if the caller gave no cache."""
        given = self.answers
        self.answers = {} if given is None else given
        try:
            yield
        finally:
            self.answers = given

    def groups(self, clips: Iterable[CheckedClip]) -> Iterator[list[CheckedClip]]:
        """Groups of clips that have one length, and that fit into one call of the model."""
        return equal_length_groups(clips, batch_samples(self.device))

    def labels(self, clips: list[CheckedClip]) -> list[Label]:
        """The model's labels for clips of one length."""
        group = _Group(self, clips)
        labels = group.labels()
        group.store()
        return labels

    def respond(
        self,
        clips: list[CheckedClip],
        method: Method,
        carriers: Carriers,
        wanted: Callable[[Responses], Flags],
        labels: list[Label] | None = None,
    ) -> Responses:
        """Probe clips of one length, round after round, until nothing more is `wanted`."""
        group = _Group(self, clips)
        try:
            responses = Responses.empty(labels or group.labels(), len(method.probes))
            if method.reads_margins:
                for row, reply in enumerate(group.replies(need_margins=True)):
                    _note_margin(responses, row, 0, reply)
            orders = carriers.orders(clips, self.seed)
            draws = {False: orders}
            if any(isinstance(probe, Blend) and probe.rival for probe in method.probes):
                pairs = zip(orders, responses.labels, strict=True)
                draws[True] = [carriers.rivals(order, label, self.differs) for order, label in pairs]
            while (chosen := wanted(responses) & ~responses.asked).any():
                group.probe(method, chosen, responses, carriers, draws)
        finally:
            group.store()
        return responses


class _Group:
    """Clips of one length, and all that the model has said of each."""

    def __init__(self, prober: Prober, clips: list[CheckedClip]) -> None:
        self.prober = prober
        samples = torch.stack([clip.samples for clip in clips]).to(prober.device)
        self.batch = Batch(samples, prober.sample_rate, prober.seed)
        self.batch_size = max(1, batch_samples(prober.device) // self.batch.length)
        self.entries = [f"{PROBES_VERSION}:{prober.sample_rate}:{clip.digest}" for clip in clips]
        cache = {} if prober.answers is None else prober.answers
        by_entry = {entry: json.loads(cache.get(entry) or "{}") for entry in self.entries}
        self.known: list[dict[str, Any]] = [by_entry[entry] for entry in self.entries]
        self.changed: set[int] = set()

    def store(self) -> None:
        if self.prober.answers is not None:
            for row in sorted(self.changed):
                self.prober.answers[self.entries[row]] = json.dumps(self.known[row], separators=(",", ":"))

    def labels(self) -> list[Label]:
        return [_answer(reply) for reply in self.replies(need_margins=False)]

    def replies(self, *, need_margins: bool) -> list[Any]:
        """What the model says of each clip as it is."""
        new = [row for row in range(len(self.known)) if self._lacks(row, UNPERTURBED, need_margins)]
        if new:
            sounds = [self.batch.samples[self._rows(new)]]
            replies = ask_with_margins(self.prober.model, sounds, self.batch_size, [None] * len(new))
            self._remember([(row, UNPERTURBED) for row in new], replies)
        return [known[UNPERTURBED] for known in self.known]

    def probe(
        self,
        method: Method,
        chosen: Flags,
        responses: Responses,
        carriers: Carriers,
        draws: dict[bool, list[list[int]]],
    ) -> None:
        """Fill in the `chosen` cells of `responses`."""
        cells: list[tuple[int, int, str, Label | None]] = []
        missing: list[tuple[int, str]] = []
        jobs: list[tuple[Probe, list[int], list[int]]] = []
        for column in np.flatnonzero(chosen.any(0)).tolist():
            probe = method.probes[column]
            sound = f"{probe!r}{self.prober.seed}"
            sound = f"entropy:{sound}" if method.reads_entropy else sound
            rows, picks = [], []
            for row in np.flatnonzero(chosen[:, column]).tolist():
                key, pick, carrier_label = sound, 0, None
                if isinstance(probe, Blend):
                    order = draws[probe.rival][row]
                    pick = order[probe.draw % len(order)]
                    key = f"{sound}:{carriers.digests[pick][:10]}"
                    carrier_label = carriers.labels[pick]
                cells.append((row, column, key, carrier_label))
                if self._lacks(row, key, method.reads_margins):
                    missing.append((row, key))
                    rows.append(row)
                    picks.append(pick)
            if rows:
                jobs.append((probe, rows, picks))

        model, sounds = self.prober.model, self._render(jobs, carriers)
        if method.reads_entropy:
            self._remember(missing, ask(model, sounds, self.batch_size, entropy=True))
        else:
            own: list[Label | None] = [responses.labels[row] for row, _ in missing]
            self._remember(missing, ask_with_margins(model, sounds, self.batch_size, own))
        for row, column, key, carrier_label in cells:
            answer = responses.answers[row, column] = _answer(self.known[row][key])
            if method.reads_margins:
                _note_margin(responses, row, 1 + column, self.known[row][key])
            if not method.reads_entropy:
                responses.flipped[row, column] = self.prober.differs(responses.labels[row], answer)
                responses.to_carrier[row, column] = answer == carrier_label
        responses.asked[chosen] = True

    def _lacks(self, row: int, key: str, need_margins: bool) -> bool:
        """Caches from before margins were stored hold a bare label, where newer ones hold a list."""
        return key not in self.known[row] or (need_margins and not isinstance(self.known[row][key], list))

    def _remember(self, cells: list[tuple[int, str]], replies: list[Any]) -> None:
        for (row, key), reply in zip(cells, replies, strict=True):
            self.known[row][key] = reply
            self.changed.add(row)

    def _render(self, jobs: list[tuple[Probe, list[int], list[int]]], carriers: Carriers) -> Iterator[Tensor]:
        for probe, rows, picks in jobs:
            if isinstance(probe, Blend):
                # Carriers are cropped before they are picked and looped afterwards, to copy the least.
                cropped = fit_length(carriers.on_device, min(self.batch.length, carriers.samples.shape[1]))
                picked = fit_length(cropped.index_select(0, self._indices(picks)), self.batch.length)
                yield probe.render(self.batch, self._rows(rows), picked)
            else:
                yield probe.render(self.batch, self._rows(rows))

    def _rows(self, rows: list[int]) -> Rows:
        return slice(None) if len(rows) == len(self.known) else self._indices(rows)

    def _indices(self, indices: list[int]) -> Tensor:
        return torch.tensor(indices).to(self.prober.device, non_blocking=self.prober.device.type == "cuda")


def _answer(reply: Any) -> Any:
    return reply[0] if isinstance(reply, list) else reply


def _note_margin(responses: Responses, row: int, column: int, reply: list[Any]) -> None:
    if len(reply) > 1:
        # numpy stores None as NaN.
        responses.margins[row, column], responses.challengers[row, column] = reply[1:]
