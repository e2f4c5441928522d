"""Any backend as the detector needs it: fed the shape that it takes, with every answer checked."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from harness.errors import HarnessError, InputError
from harness.io.audio import Audio, read_audio
from harness.models.adapters import DEFAULT_SAMPLE_RATE, Backend
from harness.models.identity import files_under
from harness.models.spec import ACCEPT, REJECT, VERDICTS, ModelSpec
from harness.models.watch import is_library

REPEATS = 5
Answers = list[str] | torch.Tensor
"""A label for each clip, or scores `[batch, classes]`."""


class Trial(NamedTuple):
    answer: str
    """The label of the first clip."""
    gives_scores: bool
    notes: list[str]
    """What the user should know."""


@contextmanager
def reporting_faults(spec: ModelSpec, what: str) -> Iterator[None]:
    """Turn whatever a model raises into a message, with the last line of the user's code that ran."""
    try:
        yield
    except HarnessError:
        raise
    except (Exception, SystemExit) as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
        where = f"\n  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}" if own else ""
        raise InputError(f"The model {spec.name} {what}: {type(error).__name__}: {error}{where}") from error


class Model:
    """A callable for `step.Detector`, from float32 `[batch, samples]` to `Answers`."""

    def __init__(self, spec: ModelSpec, backend: Backend) -> None:
        self.spec = spec
        self.device = torch.device(backend.device)
        self.sample_rate = self._agreed("sample_rate", backend.sample_rate) or DEFAULT_SAMPLE_RATE
        self.input_samples = self._agreed("input_samples", backend.input_samples)
        self.labels = VERDICTS if spec.verify else None if spec.transcribe else spec.labels or backend.labels
        self._backend = backend
        self._input_batch = self._agreed("input_batch", backend.input_batch)
        self._gives_scores = False if spec.is_remote or spec.verify or spec.transcribe else None

    def __call__(self, clips: torch.Tensor) -> Answers:
        output = self.raw(clips)
        if self.spec.verify:
            accepted = self._similarities(output) >= self.spec.verify.threshold
            return [ACCEPT if yes else REJECT for yes in accepted.tolist()]
        self._gives_scores = isinstance(output, torch.Tensor) and output.ndim > 1 and not self.spec.is_remote
        if isinstance(output, list):
            return [self._known(label) for label in output]
        if self.spec.transcribe:
            raise self._fault("returned numbers. With `transcribe` it must return one text a clip.")
        if output.ndim == 1 and not output.is_floating_point():
            return [self.name(index) for index in output.tolist()]
        scores = self._checked_scores(output)
        return scores if self._gives_scores else self._best(scores)

    def name(self, answer: str | int) -> str:
        """The label that the detector's answer stands for."""
        if isinstance(answer, str):
            return answer
        if self.labels is None:
            return str(int(answer))
        if not 0 <= answer < len(self.labels):
            raise self._fault(f"answered {answer}, but has {len(self.labels)} labels. List all in `labels`.")
        return self.labels[answer]

    def answer(self, label: str) -> str | int:
        """What the detector sees when the model gives `label`."""
        if self._gives_scores is None:
            self.warm_up()
        return (
            self.labels.index(label) if self._gives_scores and self.labels and label in self.labels else label
        )

    def warm_up(self) -> None:
        """Ask about one second of faint noise."""
        self(0.01 * torch.randn(1, self.sample_rate, generator=torch.Generator().manual_seed(0)))

    def differs(self, changed: str | int, original: str | int) -> bool:
        """Whether two answers count as a flip. It gives the same either way round."""
        a, b = sorted((self.name(changed), self.name(original)), key=len)
        return not self.spec.label_matches(a, b)

    def predict(self, clips: torch.Tensor) -> list[str]:
        answers = self(clips)
        return answers if isinstance(answers, list) else self._best(answers)

    def _best(self, scores: torch.Tensor) -> list[str]:
        return [self.name(index) for index in scores.argmax(1).tolist()]

    def as_batch(self, audio: Audio) -> torch.Tensor:
        return torch.from_numpy(audio.resampled(self.sample_rate).samples)[None]

    def try_out(self, audio: Sequence[Audio]) -> Trial:
        """Refuse a model whose answers the detector cannot work with.

        Give the shortest clip and the longest, since a model may take only some lengths.
        """
        clip, *others = map(self.as_batch, audio)
        with self._backend.uncached():
            answers = [self.predict(clip)[0] for _ in range(REPEATS)]
            if other := [answer for answer in answers if self.differs(answer, answers[0])]:
                raise self._fault(
                    f"answered one clip with `{answers[0]}` and then `{other[0]}`. STEP counts changes of "
                    "label, so it needs repeatable answers: turn off dropout, dither and sampling."
                )
        for longer in others:
            self.predict(longer)
        notes = []
        if not self.spec.is_remote and self.differs(
            self.predict(torch.cat([clip.flip(1), clip]))[1], answers[0]
        ):
            raise self._fault(
                "answers a clip differently beside another clip. Put it in eval mode, or set `batch_size: 1`."
            )
        if self.input_samples and any(each.shape[1] > self.input_samples for each in [clip, *others]):
            notes.append(
                f"The model hears only the first {self.input_samples / self.sample_rate:.2f} s of each clip."
            )
        if not self.spec.sample_rate and not self._backend.sample_rate:
            notes.append(
                f"The model is given audio at {self.sample_rate} Hz. Set `sample_rate` if that is wrong."
            )
        return Trial(answers[0], bool(self._gives_scores), notes)

    def raw(self, clips: torch.Tensor) -> list[str] | torch.Tensor:
        """The backend's output, as text or as numbers with one row a clip."""
        if self.input_samples:
            clips = torch.nn.functional.pad(clips, (0, self.input_samples - clips.shape[1]))
        size = self._input_batch or min(
            filter(None, [self.spec.batch_size, self._backend.max_batch, len(clips)])
        )
        parts = [self._ask(batch) for batch in clips.split(size)]
        if isinstance(parts[0], list):
            return [str(label) for part in parts for label in part]
        return torch.cat([torch.as_tensor(part) for part in parts])

    def _ask(self, batch: torch.Tensor) -> list[str] | torch.Tensor:
        size = self._input_batch or len(batch)
        # Indexing fills a fixed batch, and copies, so a model that works in place cannot spoil the clips.
        given = batch[torch.arange(size).clamp(max=len(batch) - 1)].to(self.device)
        with reporting_faults(self.spec, f"failed on audio of shape {list(given.shape)}"), torch.no_grad():
            returned = self._backend.call(given)
        output = self._as_rows(self._pick(returned))
        if len(output) != size:
            raise self._fault(f"returned {len(output)} answers for {size} clips. It must return one a clip.")
        return output[: len(batch)]

    def _pick(self, returned: Any) -> Any:
        """The one output that counts, of a model that may have several."""
        wanted = self.spec.output
        if isinstance(returned, Mapping):
            outputs = {str(name): value for name, value in returned.items()}
        elif isinstance(returned, tuple) and (wanted or any(np.ndim(item) for item in returned)):
            outputs = {str(place): value for place, value in enumerate(returned)}
        else:
            return returned
        wanted = wanted or (next(iter(outputs)) if len(outputs) == 1 else "logits")
        if wanted not in outputs and wanted.isdecimal() and int(wanted) < len(outputs):
            wanted = list(outputs)[int(wanted)]
        if wanted not in outputs:
            raise self._fault(f"has the outputs {', '.join(outputs)}. Set `output` to the one to read.")
        return outputs[wanted]

    def _as_rows(self, output: Any) -> list[str] | torch.Tensor:
        try:
            if not isinstance(output, torch.Tensor):
                if not isinstance(output, str | bytes) and all(isinstance(item, str) for item in output):
                    return [str(item) for item in output]
                output = torch.stack([torch.as_tensor(row) for row in output])
            if output.ndim and not output.is_complex():
                return output.detach() if output.is_floating_point() else output.long()
        except (TypeError, ValueError, RuntimeError):
            pass
        raise self._fault(
            f"returned {output!r:.80}. It must return a label, or a row of scores, for each clip."
        )

    def _known(self, label: str) -> str:
        if self.labels is not None and label not in self.labels:
            raise self._fault(f"answered `{label:.80}`, which is not one of its `labels`. Add it there.")
        return label

    def _checked_scores(self, scores: torch.Tensor) -> torch.Tensor:
        if scores.ndim != 2 or scores.shape[1] < 2:
            raise self._fault(
                f"returned numbers of shape {list(scores.shape)}. Scores must be [batch, classes], and "
                "labels integers or text. For one similarity a clip, set `verify: {threshold: ...}`."
            )
        self.labels = self.labels or [str(index) for index in range(scores.shape[1])]
        if scores.shape[1] != len(self.labels):
            raise self._fault(
                f"returned {scores.shape[1]} scores a clip, but has {len(self.labels)} labels. "
                "List one in `labels` for each score, in order."
            )
        # A log-probability may be minus infinity, so only the best score has to be finite.
        self._require_finite(scores.amax(1))
        return scores.float()

    def _similarities(self, output: list[str] | torch.Tensor) -> torch.Tensor:
        assert self.spec.verify
        rows = self._vectors(output)
        if self.spec.verify.enrolment:
            if rows.shape[1] != self._enrolled.shape[1]:
                raise self._fault("returned embeddings of different sizes. Pool them over time.")
            return torch.nn.functional.cosine_similarity(rows, self._enrolled)
        if rows.shape[1] != 1:
            raise self._fault(
                f"returned {rows.shape[1]} numbers a clip. For embeddings, set `verify.enrolment`."
            )
        return rows[:, 0]

    @cached_property
    def _enrolled(self) -> torch.Tensor:
        assert self.spec.verify and self.spec.verify.enrolment
        clips = [self.as_batch(read_audio(file)) for file in files_under(self.spec.verify.enrolment)]
        if not clips:
            raise InputError(
                f"{self.spec.verify.enrolment} is empty. Put the enrolled speaker's audio in it."
            )
        rows = torch.cat([self._vectors(self.raw(clip)) for clip in clips])
        if rows.shape[1] == 1:
            raise self._fault("returned one number a clip, not an embedding. Remove `verify.enrolment`.")
        return torch.nn.functional.normalize(rows).mean(0, keepdim=True)

    def _vectors(self, output: list[str] | torch.Tensor) -> torch.Tensor:
        if isinstance(output, list):
            raise self._fault("returned text. If it decides for itself, remove `verify`.")
        if sum(size > 1 for size in output.shape[1:]) > 1:
            raise self._fault(f"returned shape {list(output.shape)}. It must return one vector a clip.")
        self._require_finite(output)
        return output.reshape(len(output), -1).float()

    def _require_finite(self, numbers: torch.Tensor) -> None:
        if not numbers.isfinite().all():
            raise self._fault(
                "returned NaN or infinity, which is no answer. Look for a division by zero or a log of it."
            )

    def _agreed(self, key: str, declared: int | None) -> int | None:
        given: int | None = getattr(self.spec, key)
        if given and declared and given != declared:
            raise self._fault(f"has a {key} of {declared}, not {given}. Remove `{key}` from the session.")
        return given or declared

    def _fault(self, what: str) -> InputError:
        return InputError(f"The model {self.spec.name} {what}")
