"""A model as the detector needs it: fed audio of the shape that it takes, with every answer checked."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import torch

from harness.io.audio import Audio
from harness.io.code import reporting_faults
from harness.models.adapters import DEFAULT_SAMPLE_RATE, Backend
from harness.models.outputs import Rows, as_rows, joined, require_finite, two_classes
from harness.models.spec import VERDICTS, ModelSpec
from harness.models.stream import ChunkScores
from harness.models.trial import Reply, noise, require_repeatable, samples_heard
from harness.models.verification import Verifier

FRONT_END_TEST_S = 32
"""Longer than the 30 s that Whisper hears."""


class TryOut(NamedTuple):
    answer: str
    """The label of the first clip."""
    gives_scores: bool
    notes: list[str]
    """What the user should know."""


class Model:
    """A callable for `step.Detector`, from float32 `[batch, samples]` to a label or scores for each clip."""

    def __init__(self, spec: ModelSpec, backend: Backend) -> None:
        self.spec = spec
        self.device = torch.device(backend.device)
        self.processor = backend.processor or str(self.device)
        self.sample_rate = self._agreed("sample_rate", backend.sample_rate) or DEFAULT_SAMPLE_RATE
        self.input_samples = self._agreed("input_samples", backend.input_samples)
        self.labels = VERDICTS if spec.verify else None if spec.transcribe else spec.labels or backend.labels
        self._backend, self._name = backend, spec.name
        self._input_batch = self._agreed("input_batch", backend.input_batch)
        limits = filter(None, [spec.batch_size, backend.max_batch])
        self._most_clips = self._input_batch or min(limits, default=None)
        self._gives_scores = False if spec.is_remote or spec.verify or spec.transcribe else None
        self._verifier = spec.verify and Verifier(spec, lambda audio: self.raw(self.as_batch(audio)))

    def __call__(self, clips: torch.Tensor) -> Rows:
        return self._answers(self.raw(clips))

    def predict(self, clips: torch.Tensor) -> list[str]:
        """The label of each clip."""
        return self._labels(self(clips))

    def name(self, answer: str | int) -> str:
        """The label that the detector's answer stands for."""
        if isinstance(answer, str):
            return answer
        if self.labels is None:
            return str(int(answer))
        if not 0 <= answer < len(self.labels):
            raise self.spec.fault(
                f"answered {answer}, but has {len(self.labels)} labels. List all in `labels`."
            )
        return self.labels[answer]

    def answer(self, label: str) -> str | int:
        """What the detector sees when the model gives `label`: the label, or the index of its score."""
        if self._gives_scores is None:
            self(noise(self.sample_rate, 0.01))  # Only an answer shows whether the model gives scores.
        labels = self.labels or []
        return labels.index(label) if self._gives_scores and label in labels else label

    def differs(self, changed: str | int, original: str | int) -> bool:
        """Whether two of the detector's answers count as a flip."""
        return changed != original and self.spec.labels_differ(self.name(changed), self.name(original))

    def as_batch(self, audio: Audio) -> torch.Tensor:
        """One clip at the model's rate, with shape `[1, samples]`."""
        return torch.from_numpy(audio.resampled(self.sample_rate).samples)[None]

    @cached_property
    def heard_samples(self) -> int | None:
        """The most samples that the model hears, at its own rate, or None if no limit is known.

        A model that cuts clips short in its own code shows that only in `try_out`, which updates this.
        """
        if not self._backend.front_end:
            return self.input_samples
        long_clip = noise(FRONT_END_TEST_S * self.sample_rate, 0.1)
        return samples_heard(self._features, long_clip) or self.input_samples

    def listen(self, blocks: Iterable[Audio]) -> ChunkScores:
        """The score of each whole chunk of one recording, which only a streaming model can give."""
        raise self.spec.fault("takes clips, not a stream. Add `stream` to its keys.")

    def try_out(self, audio: Sequence[Audio]) -> TryOut:
        """Refuse a model whose answers the detector cannot work with.

        `audio` should hold the shortest clip and the longest, since a model may take only some lengths.
        """
        clips = [self.as_batch(each) for each in audio]
        clip, longest = clips[0], max(clips, key=lambda each: each.shape[1])
        with self._backend.on_trial():
            reply = require_repeatable(self.spec, self._reply, clips)
            for other in clips[1:]:
                self.predict(other)
        if not self.spec.is_remote:
            self._try_in_company(clip, reply.label)
            self._measure_hearing(longest, gives_numbers=reply.numbers is not None)
        notes = []
        if self.heard_samples and longest.shape[1] > self.heard_samples:
            heard_s = self.heard_samples / self.sample_rate
            notes.append(f"The model hears only the first {heard_s:.2f} s of each clip.")
        if not self.spec.sample_rate and not self._backend.sample_rate:
            notes.append(
                f"The model is given audio at {self.sample_rate} Hz. Set `sample_rate` if that is wrong."
            )
        return TryOut(reply.label, bool(self._gives_scores), notes)

    def confirm(self, clips: Sequence[Audio]) -> bool:
        """Ask a server about `clips`, and return whether it still answers as its journal says.

        If it does not, the journal is dropped. A local model has no journal, so it is not asked.
        """
        return self._backend.confirm([self._fitted(self.as_batch(clip))[0] for clip in clips])

    def raw(self, clips: torch.Tensor) -> Rows:
        """The model's output before it is read as labels or scores."""
        clips = self._fitted(clips)
        if not self._most_clips or len(clips) <= self._most_clips:
            return self._ask(clips)
        return joined([self._ask(batch) for batch in clips.split(self._most_clips)])

    def _try_in_company(self, clip: torch.Tensor, label: str) -> None:
        if self.differs(self.predict(torch.cat([clip.flip(1), clip]))[1], label):
            raise self.spec.fault(
                "answers a clip differently beside another clip. Put it in eval mode, or set `batch_size: 1`."
            )

    def _measure_hearing(self, longest: torch.Tensor, *, gives_numbers: bool) -> None:
        if not self.heard_samples and (self._backend.front_end or gives_numbers):
            self.heard_samples = samples_heard(self._features, longest)

    def _fitted(self, clips: torch.Tensor) -> torch.Tensor:
        """Cut or pad clips to the one length that the model takes, if it has one."""
        if self.input_samples and self.input_samples != clips.shape[1]:
            return torch.nn.functional.pad(clips, (0, self.input_samples - clips.shape[1]))
        return clips

    def _ask(self, batch: torch.Tensor) -> Rows:
        size = self._input_batch or len(batch)
        given = batch if size == len(batch) else torch.cat([batch, batch[-1:].expand(size - len(batch), -1)])
        # A model that might write into its input gets a copy.
        given = given.to(self.device, copy=given is batch and not self._backend.spares_input).contiguous()
        failure = f"The model {self._name} failed on audio of shape {list(given.shape)}"
        with reporting_faults(failure), torch.no_grad():
            returned = self._backend.call(given)
        output = as_rows(self.spec, returned)
        if len(output) != size:
            raise self.spec.fault(
                f"returned {len(output)} answers for {size} clips. It must return one a clip."
            )
        return output if size == len(batch) else output[: len(batch)]

    def _features(self, clip: torch.Tensor) -> torch.Tensor:
        """The numbers closest to the audio that we can see: the network's input, or else its output."""
        if not self._backend.front_end:
            return torch.as_tensor(self.raw(clip))
        with reporting_faults(f"The model {self.spec.name} failed to compute features"):
            return self._backend.front_end(self._fitted(clip))

    def _reply(self, clip: torch.Tensor) -> Reply:
        output = self.raw(clip)
        [label] = self._labels(self._answers(output))
        if isinstance(output, list) or not output.is_floating_point():
            return Reply(label, None)
        return Reply(label, output)

    def _answers(self, output: Rows) -> Rows:
        if self._verifier:
            return self._verifier.verdicts(output)
        if isinstance(output, torch.Tensor) and self._is_one_score(output):
            output = self._as_two_scores(output.flatten())
        self._gives_scores = isinstance(output, torch.Tensor) and output.ndim > 1 and not self.spec.is_remote
        if isinstance(output, list):
            return [self._known(label) for label in output]
        if self.spec.transcribe:
            raise self.spec.fault("returned numbers. With `transcribe` it must return one text a clip.")
        if output.ndim == 1 and not output.is_floating_point():
            return [self.name(index) for index in output.tolist()]
        scores = self._checked_scores(output)
        return scores if self._gives_scores else self._labels(scores)

    def _is_one_score(self, output: torch.Tensor) -> bool:
        has_two_labels = self.labels is not None and len(self.labels) == 2
        return has_two_labels and output.is_floating_point() and output.numel() == len(output)

    def _as_two_scores(self, scores: torch.Tensor) -> torch.Tensor:
        """A single output, such as a sigmoid's, is the score of the second label."""
        require_finite(self.spec, scores)
        if self.spec.threshold is None and not ((scores >= 0) & (scores <= 1)).all():
            raise self.spec.fault(
                "returned one number a clip, which is not always from 0 to 1. Set `threshold` to where its "
                "second label begins, which is 0 for a logit."
            )
        return two_classes(scores, 0.5 if self.spec.threshold is None else self.spec.threshold).flip(1)

    def _labels(self, answers: Rows) -> list[str]:
        if isinstance(answers, list):
            return answers
        return [self.name(index) for index in answers.argmax(1).tolist()]

    def _known(self, label: str) -> str:
        if self.labels is not None and label not in self.labels:
            raise self.spec.fault(f"answered `{label:.80}`, which is not one of its `labels`. Add it there.")
        return label

    def _checked_scores(self, scores: torch.Tensor) -> torch.Tensor:
        if scores.ndim != 2 or scores.shape[1] < 2:
            raise self.spec.fault(
                f"returned numbers of shape {list(scores.shape)}. Scores must be [batch, classes], and "
                "labels integers or text. For a single score, list two `labels`, the one that it rises for "
                "last. For one similarity a clip, set `verify: {threshold: ...}`."
            )
        self.labels = self.labels or [str(index) for index in range(scores.shape[1])]
        if scores.shape[1] != len(self.labels):
            raise self.spec.fault(
                f"returned {scores.shape[1]} scores a clip, but has {len(self.labels)} labels. "
                "List one in `labels` for each score, in order."
            )
        # A log-probability may be minus infinity, so only the best score has to be finite.
        require_finite(self.spec, scores.amax(1))
        return scores.float()

    def _agreed(self, key: str, declared: int | None) -> int | None:
        """A setting that the session and the model may both give, in which case they must agree."""
        given: int | None = getattr(self.spec, key)
        if given and declared and given != declared:
            raise self.spec.fault(f"has a {key} of {declared}, not {given}. Remove `{key}` from the session.")
        return given or declared
