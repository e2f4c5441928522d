"""A model behind an HTTP endpoint, where every query may cost money: no answer is asked for twice."""

import io
import json
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

import soundfile
import torch

from harness.errors import Incomplete, InputError
from harness.io.audio import Audio
from harness.io.storage import key_of
from harness.models.adapters import DEFAULT_SAMPLE_RATE, Backend
from harness.models.endpoint import Cancelled, Endpoint
from harness.models.spec import ModelSpec


def connect(spec: ModelSpec, journal: Path | None) -> Backend:
    remote = _Remote(spec, _Journal(journal))
    return Backend(remote.answers, uncached=remote.on_trial)


class _Journal:
    """Answers by query, each appended to a file as it arrives."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.answers: dict[str, Any] = {}
        self._lock = Lock()
        if path and path.is_file():
            for line in path.read_bytes().splitlines():
                try:
                    self.answers.update(json.loads(line))
                except ValueError:
                    continue  # A kill cut this line short, so its query is asked again.

    def keep(self, query: str, answer: Any) -> None:
        with self._lock:
            self.answers[query] = answer
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with self.path.open("a", encoding="ascii") as file:
                    file.write(f"\n{json.dumps({query: answer})}")


class _Remote:
    def __init__(self, spec: ModelSpec, journal: _Journal) -> None:
        self.spec = spec
        self.journal = journal
        self.endpoint = Endpoint(spec)
        self._request_key = key_of(spec.request_key(), spec.label_path, spec.float_wav)
        self._on_trial = False

    def answers(self, clips: torch.Tensor) -> list[Any]:
        audio = [Audio(clip, self.spec.sample_rate or DEFAULT_SAMPLE_RATE) for clip in clips.numpy()]
        queries = [key_of(self._request_key, clip.digest) for clip in audio]
        new = {
            query: clip
            for query, clip in zip(queries, audio, strict=True)
            if self._on_trial or query not in self.journal.answers
        }
        self.endpoint.cancel.clear()
        with ThreadPoolExecutor(self.spec.concurrency) as pool:
            try:
                requests = [pool.submit(self._fetch, query, clip) for query, clip in new.items()]
                wait(requests, return_when=FIRST_EXCEPTION)
            finally:
                # After a failure or Ctrl-C nothing more is sent, and what is in flight is still kept.
                self.endpoint.cancel.set()
        for request in requests:
            if (error := request.exception()) and not isinstance(error, Cancelled):
                raise error
        return [self.journal.answers[query] for query in queries]

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Ask a repeated clip again, to see whether the answers agree."""
        self._on_trial = True
        try:
            yield
        finally:
            self._on_trial = False

    def _fetch(self, query: str, clip: Audio) -> None:
        try:
            self.journal.keep(query, self._read(self.endpoint.post(self._encode(clip))))
        except BaseException:
            self.endpoint.cancel.set()
            raise

    def _encode(self, clip: Audio) -> bytes:
        wav = io.BytesIO()
        subtype = "FLOAT" if self.spec.float_wav else "PCM_16"
        soundfile.write(wav, clip.samples, clip.sample_rate, subtype=subtype, format="WAV")
        return wav.getvalue()

    def _read(self, reply: bytes) -> Any:
        try:
            answer = _find(json.loads(reply), self.spec.label_path)
            text = json.dumps(answer, allow_nan=False, ensure_ascii=False)
        except (ValueError, RecursionError):
            problem = "is not JSON, or holds NaN"
        except LookupError as error:
            problem = self.endpoint.redact(error.args[0])
        else:
            if self.endpoint.redact(text) != text:
                problem = "holds a secret of the request in place of a label"
            elif answer == "" and not self.spec.transcribe:
                problem = "has an empty label"
            elif self.spec.labels and not _fits(answer, self.spec.labels):
                problem = f"holds {text:.80}, which does not fit `labels`"
            elif isinstance(answer, str | int | float) or _is_vector(answer):
                return answer
            else:
                problem = "has no text or number in place of a label"
        if self._on_trial and not self.journal.answers:
            raise InputError(
                f"The reply of {self.spec.name} {problem}. Set `label_path` to where the label is."
            )
        raise Incomplete(f"A reply of {self.spec.name} {problem}.")


def _find(reply: Any, label_path: str | None) -> Any:
    steps = label_path.split(".") if label_path else ["label"] * isinstance(reply, dict)
    for step in steps:
        children = (
            dict(enumerate(reply)) if isinstance(reply, list) else reply if isinstance(reply, dict) else {}
        )
        named = {str(name): child for name, child in children.items()}
        if step not in named:
            raise LookupError(f"has no `{step}` (it has: {', '.join(list(named)[:10]) or 'no keys'})")
        reply = named[step]
    return reply


def _fits(answer: Any, labels: list[str]) -> bool:
    """Whether an answer is one of the labels, an index into them or a score for each."""
    if isinstance(answer, list):
        return len(answer) == len(labels)
    return answer in labels or answer in range(len(labels))


def _is_vector(answer: Any) -> bool:
    return isinstance(answer, list) and bool(answer) and all(isinstance(item, int | float) for item in answer)
