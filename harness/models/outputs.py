"""Reads what a model returns, in any of the usual containers, as one row for each clip."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from harness.models.spec import ModelSpec

SUREST = 1e-9
"""The closest that a probability is taken to come to 0 or 1."""

Rows = list[str] | torch.Tensor
"""A text for each clip, or a tensor whose first axis runs over the clips."""


def as_rows(spec: ModelSpec, returned: Any) -> Rows:
    """What the model of `spec` has `returned` for a batch, as one row for each clip."""
    output = pick_output(spec, returned)
    try:
        if isinstance(output, np.ndarray) and output.dtype.kind in "fiub":
            output = torch.from_numpy(output.copy())
        elif not isinstance(output, torch.Tensor):
            if not isinstance(output, str | bytes) and all(isinstance(item, str) for item in output):
                return [str(item) for item in output]
            output = torch.stack([torch.as_tensor(row) for row in output])
        if output.ndim and not output.is_complex():
            # The model may write its next answer into the same tensor.
            return output.detach().clone() if output.is_floating_point() else output.long()
    except (TypeError, ValueError, RuntimeError):
        pass
    raise spec.fault(f"returned {output!r:.80}. It must return a label, or a row of scores, for each clip.")


def joined(parts: Sequence[Rows]) -> Rows:
    if isinstance(parts[0], list):
        return [str(label) for part in parts for label in part]
    return torch.cat([torch.as_tensor(part) for part in parts])


def two_classes(scores: torch.Tensor, threshold: float) -> torch.Tensor:
    """One score a clip as the logits of two classes. The first wins when the score reaches `threshold`."""
    # MPS has no doubles.
    device, scores, bar = scores.device, scores.cpu().double(), torch.tensor(threshold, dtype=torch.float64)
    margins = scores.logit(SUREST) - bar.logit() if SUREST < threshold < 1 - SUREST else scores - bar
    # Rounding must not make a tie, or carry a score across the threshold.
    margins = torch.where(scores < bar, margins.clamp(max=-SUREST), margins.clamp(min=SUREST))
    return (torch.stack([margins, -margins], 1) / 2).float().to(device)


def require_finite(spec: ModelSpec, numbers: torch.Tensor) -> None:
    if not numbers.isfinite().all():
        raise spec.fault("returned NaN or infinity. Look for a division by zero, or a logarithm of zero.")


def numbers_agree(spec: ModelSpec, a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether two outputs differ only by rounding, measured against the largest number in them.

    A server gets more room, because it may batch our clip with others' or run in half precision.
    """
    if a.shape != b.shape:
        return False
    tolerance = 0.02 if spec.is_remote else max(0.001, 4 * torch.finfo(a.dtype).eps)
    largest = float(a.nan_to_num(posinf=0, neginf=0).abs().max())
    if spec.verify and a.numel() == 1:
        largest = max(largest, abs(spec.verify.threshold))  # A lone similarity may be close to zero.
    return torch.allclose(a.double(), b.double(), rtol=0, atol=tolerance * largest, equal_nan=True)


def named_outputs(returned: Any) -> dict[str, Any]:
    """A model's several outputs, by name or else by position."""
    pairs = returned.items() if isinstance(returned, Mapping) else enumerate(returned)
    return {str(name): value for name, value in pairs}


def pick_output(spec: ModelSpec, returned: Any) -> Any:
    """The output to read, of a model that may have several."""
    wanted = spec.output
    are_several = isinstance(returned, tuple) and (wanted or any(np.ndim(item) for item in returned))
    if not (are_several or isinstance(returned, Mapping)):
        return returned
    outputs = named_outputs(returned)
    wanted = wanted or (next(iter(outputs)) if len(outputs) == 1 else "logits")
    if wanted not in outputs and wanted.isdecimal() and int(wanted) < len(outputs):
        wanted = list(outputs)[int(wanted)]
    if wanted not in outputs:
        raise spec.fault(f"has the outputs {', '.join(outputs)}. Set `output` to the one to read.")
    return outputs[wanted]
