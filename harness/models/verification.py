"""Speaker verification: turns a model's similarities or embeddings into `accept` and `reject`."""

from collections.abc import Callable
from functools import cached_property

import torch

from harness.errors import InputError
from harness.io.audio import Audio, read_audio
from harness.models.files import files_under
from harness.models.outputs import Rows, require_finite
from harness.models.spec import ACCEPT, REJECT, ModelSpec


class Verifier:
    def __init__(self, spec: ModelSpec, embed: Callable[[Audio], Rows]) -> None:
        """`embed` gives the model's output for one clip of the enrolment."""
        assert spec.verify
        self._spec, self._embed = spec, embed
        self._threshold, self._enrolment = spec.verify.threshold, spec.verify.enrolment

    def verdicts(self, output: Rows) -> list[str]:
        accepted = self._similarities(self._vectors(output)) >= self._threshold
        return [ACCEPT if yes else REJECT for yes in accepted.tolist()]

    def _similarities(self, rows: torch.Tensor) -> torch.Tensor:
        if self._enrolment:
            if rows.shape[1] != self._enrolled.shape[1]:
                raise self._spec.fault("returned embeddings of different sizes. Pool them over time.")
            return torch.nn.functional.cosine_similarity(rows, self._enrolled)
        if rows.shape[1] != 1:
            raise self._spec.fault(
                f"returned {rows.shape[1]} numbers a clip. For embeddings, set `verify.enrolment`."
            )
        return rows[:, 0]

    @cached_property
    def _enrolled(self) -> torch.Tensor:
        assert self._enrolment
        if not (files := files_under(self._enrolment)):
            raise InputError(f"{self._enrolment} is empty. Put the enrolled speaker's audio in it.")
        rows = torch.cat([self._vectors(self._embed(read_audio(file))) for file in files])
        if rows.shape[1] == 1:
            raise self._spec.fault("returned one number a clip, not an embedding. Remove `verify.enrolment`.")
        return torch.nn.functional.normalize(rows).mean(0, keepdim=True)

    def _vectors(self, output: Rows) -> torch.Tensor:
        if isinstance(output, list):
            raise self._spec.fault("returned text. If it decides for itself, remove `verify`.")
        if sum(size > 1 for size in output.shape[1:]) > 1:
            raise self._spec.fault(f"returned shape {list(output.shape)}. It must return one vector a clip.")
        require_finite(self._spec, output)
        return output.reshape(len(output), -1).float()
