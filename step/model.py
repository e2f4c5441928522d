"""Calls the model under test: finds its device, feeds it in batches, and checks its answers."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

Label = str | int
Model = Callable[[Tensor], Any]
Differs = Callable[[Any, Any], bool]


def device_of(model: Model) -> torch.device:
    """Where the model keeps its weights. A plain function gets CPU tensors, which any code can read."""
    owner = getattr(model, "__self__", model)
    if getattr(owner, "device", None) is not None:
        return torch.device(owner.device)  # type: ignore[union-attr]
    if isinstance(owner, torch.nn.Module):
        for weights in chain(owner.parameters(), owner.buffers()):
            return weights.device
    return torch.device("cpu")


def batch_samples(device: torch.device) -> int:
    """How many samples go into one call of the model. On a CPU, its activations should fit the cache."""
    return 2**20 if device.type == "cpu" else 2**22


def keep_freed_memory() -> None:
    """Stop glibc from handing a model's activations back to the system after every call.

    Faulting those pages in again can take as long as the model does. Freeing one large block raises malloc's
    thresholds to its size (see M_MMAP_THRESHOLD in mallopt(3)). It is never touched, so it costs no memory.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def ask(model: Model, pieces: Iterable[Tensor], batch_size: int, *, entropy: bool = False) -> list[Any]:
    """The model's label for each row of `pieces`, or with `entropy` the entropy of its scores."""
    outputs = [_reduce(model(batch), len(batch), entropy) for batch in full_batches(pieces, batch_size)]
    # Reading an output waits for the device, so nothing is read until all the work is queued.
    return _read(outputs, entropy)


def ask_with_margins(
    model: Model, pieces: Iterable[Tensor], batch_size: int, own: list[Label | None]
) -> list[list[Any]]:
    """For each row, [label] if the model gives no scores, and otherwise [label, margin, challenger].

    The *challenger* is the best label other than the row's `own`, and the *margin* is how far `own` leads it,
    in logits. Where `own` is None, it is the row's best label. A margin that is not finite is None.
    """
    labels, leads, start = [], [], 0
    for batch in full_batches(pieces, batch_size):
        output = _labels_or_scores(model(batch))
        labels.append(_reduce(output, len(batch), entropy=False))
        if isinstance(output, Tensor) and output.ndim == 2:
            leads.append(_lead(output, own[start : start + len(batch)]))
        start += len(batch)
    answers = _read(labels, entropy=False)
    if len(leads) < len(labels):
        return [[answer] for answer in answers]
    pairs = (pair for lead in leads for pair in lead.tolist())
    # Seven digits are all that a 32-bit float holds, and the cache of answers stores them as text.
    return [
        [answer, float(f"{margin:.7g}") if math.isfinite(margin) else None, int(challenger)]
        for answer, (margin, challenger) in zip(answers, pairs, strict=True)
    ]


def answers_in(output: Any, rows: int, *, entropy: bool = False) -> list[Any]:
    """Like `ask`, for an `output` that the model has already given for `rows` clips."""
    return _read([_reduce(output, rows, entropy)], entropy)


def has_scores(output: Any) -> bool:
    """Whether an output of the model holds scores [batch, classes], and not just labels."""
    answers = _labels_or_scores(output)
    return isinstance(answers, Tensor) and answers.ndim == 2


def full_batches(pieces: Iterable[Tensor], size: int) -> Iterator[Tensor]:
    """Each batch is a copy, so a model may write to its input or keep it."""
    waiting: list[Tensor] = []
    room = size
    for piece in pieces:
        while len(piece) >= room:
            yield torch.cat([*waiting, piece[:room]])
            waiting, piece, room = [], piece[room:], size
        if len(piece):
            waiting.append(piece)
            room -= len(piece)
    if waiting:
        yield torch.cat(waiting)


def _read(outputs: list[Tensor | list[Label]], entropy: bool) -> list[Any]:
    answers = [a for output in outputs for a in (output.tolist() if isinstance(output, Tensor) else output)]
    if any(answer != answer for answer in answers):
        raise ValueError("The model returned NaN or no finite score. A failed query is never a label.")
    return answers if entropy else [int(a) if isinstance(a, float) else a for a in answers]


def _reduce(output: Any, rows: int, entropy: bool) -> Tensor | list[Label]:
    """One label or entropy for each row. A row whose best score is not finite gives NaN."""
    output = _labels_or_scores(output)
    if len(output) != rows:
        raise ValueError(f"The model gave {len(output)} answers for {rows} clips. It must give one for each.")
    if isinstance(output, list) or output.ndim == 1:
        if entropy:
            raise ValueError("STRIP needs scores [batch, classes], and this model returns only labels.")
        return output
    scores = output.float() if entropy else output
    best, label = scores.max(dim=1)
    if not entropy:
        return torch.where(best.isfinite(), label.float(), torch.nan)
    return torch.special.entr(torch.where(_are_probabilities(scores), scores, scores.softmax(1))).sum(1)


def _lead(output: Tensor, own: list[Label | None]) -> Tensor:
    """The margin and the challenger of each row, as [rows, 2]."""
    scores = output.float()
    logits = torch.where(_are_probabilities(scores), scores.log(), scores)
    given = torch.tensor([label if isinstance(label, int) else -1 for label in own]).to(scores.device)
    column = torch.where(given < 0, scores.argmax(1), given)[:, None]
    best_other, challenger = logits.scatter(1, column, -torch.inf).max(dim=1)
    return torch.stack([logits.gather(1, column)[:, 0] - best_other, challenger.float()], dim=1)


def _are_probabilities(scores: Tensor) -> Tensor:
    return (scores >= 0).all(1, keepdim=True) & ((scores.sum(1, keepdim=True) - 1).abs() < 1e-2)


def _labels_or_scores(output: Any) -> Tensor | list[Label]:
    if isinstance(output, np.ndarray) and output.dtype.kind in "biuf":
        output = torch.from_numpy(output.copy())
    if isinstance(output, Tensor):
        if output.ndim == 2 and output.shape[1] > 1:
            return output
        if output.ndim in (1, 2) and output.numel() == len(output) and not output.is_floating_point():
            return output.flatten().clone()
        found = f"{output.dtype} of shape {list(output.shape)}"
    elif isinstance(output, list | tuple | np.ndarray):
        items = [item.tolist() if hasattr(item, "tolist") else item for item in output]
        if all(isinstance(item, str | int) for item in items):
            return items
        if all(isinstance(item, list) and all(isinstance(x, int | float) for x in item) for item in items):
            return _labels_or_scores(torch.tensor(items))
        found = f"a {type(output).__name__} of " + ", ".join(sorted({type(item).__name__ for item in items}))
    else:
        found = f"a {type(output).__name__}"
    raise ValueError(
        f"The model returned {found}. It must return one label (text or an integer) for each clip, "
        "or scores [batch, classes] with at least two classes."
    )
