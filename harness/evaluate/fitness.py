"""Whether a model works at all. One that is fed or read wrongly shows no attack, and must not pass."""

import operator
from collections import Counter
from collections.abc import Callable, Sequence

from harness.models.stream import StreamSpec
from step.metrics import rate

LEAST_OTHERS = 4
"""It takes this many clips of other labels to show that a model ignores them."""
LEAST_KAPPA = 0.25
"""Cohen's kappa: how far the accuracy lies from that of guessing, towards 100%."""


def unfit(labels: Sequence[str], predicted: Sequence[str], matches: Callable[[str, str], bool]) -> str | None:
    """Why the answers to benign clips cannot come from a working model, or None if they can.

    Args:
        labels: the clips' true labels.
        predicted: the model's answer for each clip, with no air and no trigger.
        matches: whether an answer, given first, counts as a label.
    """
    right = sum(map(matches, predicted, labels))
    accuracy, answers, truths = rate(right, len(labels)), Counter(predicted), Counter(labels)
    if accuracy is None:
        return None
    cure = "Check its `labels` and their order, its `sample_rate`, and that it loads its weights."
    others = len(labels) - max(truths.values())
    if len(answers) == 1 and len(labels) - right >= min(LEAST_OTHERS, len(labels)):
        return f"The model answers `{predicted[0]}` for all {len(labels)} benign clips. {cure}"
    by_chance = sum(count * truths[answer] for answer, count in answers.items()) / len(labels) ** 2
    if others >= LEAST_OTHERS:
        is_poor = accuracy.rate - by_chance < LEAST_KAPPA * (1 - by_chance)
    else:
        # When nearly all clips have one label, a sound model is no better than one that always gives it.
        is_poor = accuracy.high < 0.5
    if is_poor and accuracy.low <= by_chance:
        return f"The model gets {right} of {len(labels)} benign clips right, as guessing would. {cure}"
    return None


def unfit_to_wake(labels: Sequence[str], predicted: Sequence[str], stream: StreamSpec) -> str | None:
    """Like `unfit`, for a streaming model. One that never wakes would pass every limit on attacks."""
    labels = [stream.label_of(label) for label in labels]
    woke = [
        answer == stream.label
        for answer, label in zip(predicted, labels, strict=True)
        if label == stream.label
    ]
    if not any(woke):
        return (
            f"The model wakes for none of the {len(woke)} clean clips of `{stream.label}`, even with no air. "
            "Check its `threshold`, its `sample_rate` and the scale of the samples that it takes."
        )
    return unfit(labels, predicted, operator.eq)
