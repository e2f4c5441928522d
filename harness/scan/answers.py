"""Asking a model about triggered clips, which are made in batches on the model's own device."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from harness.io.audio import Audio
from harness.models.model import Model
from harness.models.outputs import Rows
from harness.models.streaming import StreamingModel
from harness.scan.change import levels_db, speech_change
from harness.triggers import Trigger

CPU_BATCH_SAMPLES = 2**19
ACCELERATOR_BATCH_SAMPLES = 2**22
RUNNERS_UP = 4
LEAST_PROBABILITY = 1e-30


class ClipAnswer(NamedTuple):
    """What a model said of one clip."""

    label: str
    behind: dict[str, float]
    """How far the next best labels' log scores are behind. It is empty if the model gives no scores."""
    change: float
    """The share of the speech that the trigger changed."""


class Question(NamedTuple):
    trigger: Trigger | None
    """None asks about the clips as they are."""
    clips: Sequence[int]
    as_in_session: bool = False
    """Apply the trigger as a session does: to each clip at its own rate, before resampling for the model."""


Ask = Callable[[Sequence[Question], str], list[list[ClipAnswer]]]
"""Gives each question's answers, in the order of its clips. Its second argument names the stage."""


class Asker:
    """Puts questions about a list of benign clips to a model."""

    def __init__(self, model: Model, clips: Sequence[Audio]) -> None:
        self.model, self.clips = model, clips
        self._resampled = [self._as_row(clip) for clip in clips]
        self._levels_db = [levels_db(clip, model.sample_rate) for clip in self._resampled]

    def __call__(self, questions: Sequence[Question]) -> list[list[ClipAnswer]]:
        # Padding would change a model's answers, so only clips of one length share a batch.
        waiting: dict[int, list[tuple[int, int, Tensor]]] = defaultdict(list)
        most = CPU_BATCH_SAMPLES if self.model.device.type == "cpu" else ACCELERATOR_BATCH_SAMPLES
        answers: dict[tuple[int, int], ClipAnswer] = {}
        for number, question in enumerate(questions):
            for index, triggered in self._triggered(question):
                length = len(triggered)
                waiting[length].append((number, index, triggered))
                if len(waiting[length]) * length >= most:
                    answers |= self._answer(waiting.pop(length))
        for batch in waiting.values():
            answers |= self._answer(batch)
        return [[answers[number, index] for index in each.clips] for number, each in enumerate(questions)]

    def _as_row(self, audio: Audio) -> Tensor:
        return self.model.as_batch(audio).to(self.model.device)

    def _triggered(self, question: Question) -> Iterator[tuple[int, Tensor]]:
        trigger, by_length = question.trigger, defaultdict(list)
        for index in question.clips:
            if trigger is None:
                yield index, self._resampled[index][0]
            elif question.as_in_session:
                yield index, self._as_row(trigger.apply(self.clips[index]))[0]
            else:
                by_length[self._resampled[index].shape[1]].append(index)
        for indices in by_length.values():
            assert trigger
            benign = torch.cat([self._resampled[index] for index in indices])
            yield from zip(indices, trigger.change_batch(benign, self.model.sample_rate), strict=True)

    def _answer(self, batch: list[tuple[int, int, Tensor]]) -> dict[tuple[int, int], ClipAnswer]:
        clips = torch.stack([clip for *_, clip in batch])
        after = levels_db(clips, self.model.sample_rate)
        # Resampling twice can add or drop a sample, and so a frame.
        cells = min(after.shape[1], *(self._levels_db[index].shape[1] for _, index, _ in batch))
        before = torch.cat([self._levels_db[index][:, :cells] for _, index, _ in batch])
        changes = speech_change(before, after[:, :cells]).tolist()
        return {
            (number, index): ClipAnswer(label, behind, round(change, 3))
            for (number, index, _), (label, behind), change in zip(
                batch, self._ranked(clips, [index for _, index, _ in batch]), changes, strict=True
            )
        }

    def _scores(self, clips: Tensor, sources: Sequence[int]) -> Rows:
        if isinstance(self.model, StreamingModel):
            # A stream goes on with the benign clip's noise, since a trigger ends with its clip.
            return self.model.amid(clips, [self._resampled[index][0] for index in sources])
        return self.model(clips)

    def _ranked(self, clips: Tensor, sources: Sequence[int]) -> list[tuple[str, dict[str, float]]]:
        """Each clip's label, and how far its runners-up are behind."""
        scores, name = self._scores(clips, sources), self.model.name
        if isinstance(scores, list):
            return [(label, {}) for label in scores]
        are_probabilities = (scores >= 0).all(dim=1) & ((scores.sum(dim=1) - 1).abs() < 0.05)
        logs = torch.where(are_probabilities[:, None], scores.clamp(min=LEAST_PROBABILITY).log(), scores)
        # A stable sort breaks a tie as `argmax` does, which is how a run reads the label.
        columns = scores.argsort(dim=1, descending=True, stable=True)[:, : RUNNERS_UP + 1]
        top = logs.gather(1, columns)
        gaps = (top[:, :1] - top[:, 1:]).clamp(max=1e9).tolist()
        return [
            (name(best), dict(zip(map(name, others), behind, strict=True)))
            for (best, *others), behind in zip(columns.tolist(), gaps, strict=True)
        ]
