"""The model under test: where it runs, which outputs it may give, and how they are read."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Label = str | int
Model = Callable[[Tensor], Any]
Differs = Callable[[Any, Any], bool]
Output = Tensor | list[Label]
"""Scores [rows, classes], or a label for each row."""


class Reading(NamedTuple):
    """What some outputs say, with an entry for each row."""

    labels: Sequence[Label] | NDArray[np.intp]
    challengers: NDArray[np.intp] | None
    """The best label other than the row's own. None if the model gave no scores."""
    values: NDArray[np.float32]
    """How far the row's own label leads the challenger, in logits, or NaN. On request, the entropy."""


def device_of(model: Model) -> torch.device:
    """Where the model keeps its weights. A plain function gets CPU tensors, which any code can read."""
    owner = getattr(model, "__self__", model)
    if getattr(owner, "device", None) is not None:
        return torch.device(owner.device)  # type: ignore[union-attr]
    if isinstance(owner, torch.nn.Module):
        for weights in chain(owner.parameters(), owner.buffers()):
            return weights.device
    return torch.device("cpu")


def keep_freed_memory() -> None:
    """Stop glibc from handing a model's activations back to the system after every call.

    Faulting those pages in again can take as long as the model does. Freeing one large block raises malloc's
    thresholds to its size (see M_MMAP_THRESHOLD in mallopt(3)). It is never touched, so it costs no memory.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def checked_output(output: Any, rows: int) -> Output:
    """A copy of what the model returned for `rows` clips, since it may reuse its buffer."""
    answers = _labels_or_scores(output)
    if len(answers) != rows:
        raise ValueError(
            f"The model gave {len(answers)} answers for {rows} clips. It must give one for each."
        )
    return answers.detach().clone() if isinstance(answers, Tensor) else answers


def has_scores(output: Any) -> bool:
    """Whether an output of the model holds scores [batch, classes], and not just labels."""
    answers = _labels_or_scores(output)
    return isinstance(answers, Tensor) and answers.ndim == 2


def read(outputs: list[Output], own: NDArray[np.intp] | None = None, *, entropy: bool = False) -> Reading:
    """Read checked outputs with one copy from the device. A row's `own` class is by default its best."""
    scores = [output for output in outputs if isinstance(output, Tensor) and output.ndim == 2]
    if len(scores) == len(outputs):
        return _read_scores(torch.cat(scores), own, entropy)
    if entropy:
        raise ValueError("STRIP needs scores [batch, classes], and this model returns only labels.")
    labels = [label for output in outputs for label in labels_in(output)]
    return Reading(labels, None, np.full(len(labels), np.nan, np.float32))


def labels_in(output: Output) -> list[Label]:
    if isinstance(output, list):
        return output
    return np.asarray(read([output]).labels).tolist() if output.ndim == 2 else output.long().tolist()


def _read_scores(output: Tensor, own: NDArray[np.intp] | None, entropy: bool) -> Reading:
    best, label = output.max(dim=1)
    scores = output.float()
    are_probabilities = _are_probabilities(scores)
    logits = torch.where(are_probabilities, scores.log(), scores)
    column = (label if own is None else torch.from_numpy(own).to(scores.device))[:, None]
    best_other, challenger = logits.scatter(1, column, -torch.inf).max(dim=1)
    if entropy:
        value = torch.special.entr(torch.where(are_probabilities, scores, scores.softmax(1))).sum(1)
    else:
        value = logits.gather(1, column)[:, 0] - best_other
    finite, labels, challengers, values = (
        torch.stack([best.isfinite(), label, challenger, value]).cpu().numpy()
    )
    if not finite.all():
        raise ValueError("The model returned NaN or no finite score. A failed query is never a label.")
    values[~np.isfinite(values)] = np.nan
    return Reading(labels.astype(np.intp), challengers.astype(np.intp), values)


def _are_probabilities(scores: Tensor) -> Tensor:
    return (scores >= 0).all(1, keepdim=True) & ((scores.sum(1, keepdim=True) - 1).abs() < 1e-2)


def _labels_or_scores(output: Any) -> Output:
    if isinstance(output, np.ndarray) and output.dtype.kind in "biuf":
        output = torch.from_numpy(output.copy())
    if isinstance(output, Tensor):
        if output.ndim == 2 and output.shape[1] > 1:
            return output
        if output.ndim in (1, 2) and output.numel() == len(output) and not output.is_floating_point():
            return output.flatten()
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
