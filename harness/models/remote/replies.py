"""Finds the answer in a server's JSON reply, and compares answers."""

import json
from collections.abc import Callable
from typing import Any

import torch

from harness.models.outputs import numbers_agree
from harness.models.spec import ModelSpec

Answer = str | int | float | list[float]


class BadReply(Exception):
    """A reply that holds no answer. The message continues "The reply ...", and holds no secret."""


def read_answer(spec: ModelSpec, reply: bytes, redact: Callable[[str], str]) -> Answer:
    """`redact` hides the request's secrets in a text."""
    try:
        answer = _find(json.loads(reply), spec.label_path)
        text = json.dumps(answer, allow_nan=False, ensure_ascii=False)
    except (ValueError, RecursionError):
        raise BadReply("is not JSON, or holds NaN") from None
    except LookupError as error:
        raise BadReply(redact(error.args[0])) from None
    if redact(text) != text:
        raise BadReply("holds a secret of the request in place of a label")
    if answer == "" and not spec.transcribe:
        raise BadReply("has an empty label")
    if spec.labels and not _fits(answer, spec.labels):
        raise BadReply(f"holds {text:.80}, which does not fit `labels`")
    if spec.verify and isinstance(answer, str):
        raise BadReply(f"holds {text:.80}, and `verify` needs numbers")
    if not (isinstance(answer, str | int | float) or _is_vector(answer)):
        raise BadReply("has no text or number in place of a label")
    return answer


def same_answer(spec: ModelSpec, a: Answer, b: Answer) -> bool:
    """Whether two answers are equal, apart from rounding and from small differences between transcripts."""
    if isinstance(a, str) or isinstance(b, str):
        return isinstance(a, str) and isinstance(b, str) and not spec.labels_differ(a, b)
    if isinstance(a, int) and isinstance(b, int):
        return a == b
    return numbers_agree(spec, torch.tensor(a, dtype=torch.float64), torch.tensor(b, dtype=torch.float64))


def _find(reply: Any, label_path: str | None) -> Any:
    steps = label_path.split(".") if label_path else ["label"] * isinstance(reply, dict)
    for step in steps:
        if isinstance(reply, list):
            reply = {str(index): child for index, child in enumerate(reply)}
        named = reply if isinstance(reply, dict) else {}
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
