"""Experiments that show whether a model's answers repeat, and how much of a clip it hears.

Clips are tensors of shape `[1, samples]`.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch

from harness.errors import InputError
from harness.models.outputs import numbers_agree
from harness.models.spec import ModelSpec

BLEND_STEPS = 512
REPEATS = 16
COSTLY_REPEATS = 4
"""A URL gets fewer repeats because a query may cost money, and speech to text because it is slow."""


class Reply(NamedTuple):
    """What a model says about one clip."""

    label: str
    numbers: torch.Tensor | None
    """The scores, embedding or similarity behind the label, if the model gives them."""


def noise(samples: int, level: float) -> torch.Tensor:
    """White noise that is the same every time."""
    return level * torch.randn(1, samples, generator=torch.Generator().manual_seed(0))


def _difference(spec: ModelSpec, first: Reply, second: Reply) -> str | None:
    """How two replies to one clip differ, in words, or None if they differ by rounding at most."""
    if spec.labels_differ(first.label, second.label):
        return f"`{first.label:.80}` and then `{second.label:.80}`"
    if first.numbers is None or second.numbers is None:
        return None
    return None if numbers_agree(spec, first.numbers, second.numbers) else "changing scores"


def require_repeatable(
    spec: ModelSpec, ask: Callable[[torch.Tensor], Reply], clips: Sequence[torch.Tensor]
) -> Reply:
    """Refuse a model with randomness in its answers, and return its reply to the first of `clips`."""
    reply = ask(clips[0])
    for clip in _hard_inputs(spec, ask, clips[0], reply.label, clips[1:]):
        first = reply if clip is clips[0] else ask(clip)
        for _ in range(COSTLY_REPEATS if spec.is_remote or spec.transcribe else REPEATS):
            if how := _difference(spec, first, ask(clip)):
                raise spec.unrepeatable(how)
    return reply


def _hard_inputs(
    spec: ModelSpec,
    ask: Callable[[torch.Tensor], Reply],
    clip: torch.Tensor,
    label: str,
    others: Sequence[torch.Tensor],
) -> list[torch.Tensor]:
    """One input on each side of a decision boundary, where a little randomness is enough to change the label.

    The boundary is found by blending the clip into a sound that gets another label. Both inputs stay at
    least one step of the blend away from it, so that rounding alone cannot carry them across.
    """

    def has_other_label(sound: torch.Tensor) -> bool:
        return spec.labels_differ(ask(sound).label, label)

    length = clip.shape[1]
    # The more a sound resembles the clip, the more gently the scores change along the blend, and the closer
    # its steps come to the boundary. Near-silence is the worst, so it comes last.
    fitted = (torch.nn.functional.pad(other, (0, length - other.shape[1])) for other in others)
    sounds = [clip.flip(1), *fitted, noise(length, 0.2), -clip, noise(length, 0.001)]
    if (far := next(filter(has_other_label, sounds), None)) is None:
        return [clip, sounds[-1]]

    def blend(step: int) -> torch.Tensor:
        return torch.lerp(clip, far, step / BLEND_STEPS)

    beyond = bisect_left(range(BLEND_STEPS), True, lo=1, key=lambda step: has_other_label(blend(step)))
    return [blend(max(beyond - 2, 0)), blend(min(beyond + 1, BLEND_STEPS))]


def samples_heard(respond: Callable[[torch.Tensor], torch.Tensor], clip: torch.Tensor) -> int | None:
    """How many samples from the start have any effect on `respond`, or None if it hears all of the clip.

    `respond` gives a model's features or scores. They show what it hears only if a small change of the audio
    changes them, which is not so for scores that are all 0 or 1.
    """
    length = clip.shape[1]
    loud = noise(2 * length, 0.5).flip(1)
    expected = respond(clip)

    def ignores_all_after(start: int) -> bool:
        return torch.equal(respond(torch.cat([clip[:, :start], loud[:, start:]], 1)), expected)

    # A model may refuse audio of twice the length, and then it does not cut clips short.
    with suppress(InputError):
        if ignores_all_after(length) and not torch.equal(respond(clip + noise(length, 0.001)), expected):
            heard = bisect_left(range(length), True, key=ignores_all_after)
            return heard if heard < length else None
    return None
