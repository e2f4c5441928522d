"""Recognises the model that a detector was fitted on, by its answers to a fixed set of sounds.

Most of the sounds are synthetic. They lie far from any training data, where two models disagree even if one
was fine-tuned from the other and both label real speech alike.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor

from step.carriers import Carriers, HashedCarriers, fit_length
from step.clips import digest_of
from step.model import Label, has_scores, labels_in, read
from step.prober import Prober

# Up to `SPEECH_SOUNDS` of the sounds are carriers, where the method has any.
SOUNDS, SPEECH_SOUNDS = 32, 8
# Rounding on another device moves an entropy by far less than this, and changes a label only at a near tie.
ENTROPY_TOLERANCE = 0.05
CHANGED_SHARE = 0.1

# For each sound, the model's label, and the entropy of its scores if it gives any.
Fingerprint = Sequence[tuple[Label, float | None]]


def take_fingerprint(prober: Prober, carriers: Carriers, length: int) -> Fingerprint:
    """The fingerprint for sounds of `length` samples, from the cache of answers if it is there."""
    cache = {} if prober.answers is None else prober.answers
    key = f"fingerprint:{prober.sample_rate}:{length}:{digest_of(carriers.samples.numpy())}"
    if key not in cache:
        cache[key] = json.dumps(_ask(prober, carriers, length))
    return json.loads(cache[key])


def mismatch(prober: Prober, carriers: Carriers, length: int, fingerprint: Fingerprint | None) -> str | None:
    """Ask the model itself, never the cache. Says how it differs from the fitted model, or returns None."""
    if fingerprint is None:
        # Format 1 has only its carriers' labels. Looping or cropping a carrier may have changed its label.
        assert isinstance(carriers, HashedCarriers)
        whole = np.equal(carriers.digests, carriers.clip_digests)
        allowed = np.where(whole, CHANGED_SHARE, 0.5).sum()
        labels = chain.from_iterable(map(labels_in, prober.pace.outputs([carriers.on_device])))
        fingerprint = [(label, None) for label in carriers.labels]
        now: Fingerprint = [(label, None) for label in labels]
    else:
        allowed = CHANGED_SHARE * len(fingerprint)
        now = _ask(prober, carriers, length)
    changed = sum(
        type(old) is not type(new)
        or prober.differs(old, new)
        or (
            old_entropy is not None and entropy is not None and abs(entropy - old_entropy) > ENTROPY_TOLERANCE
        )
        for (old, old_entropy), (new, entropy) in zip(fingerprint, now, strict=True)
    )
    return f"it answers {changed} of {len(now)} test sounds differently" if changed > allowed else None


def _ask(prober: Prober, carriers: Carriers, length: int) -> Fingerprint:
    speech = (0.25 * fit_length(row.float(), length) for row in carriers.samples[:SPEECH_SOUNDS])
    sounds = torch.stack(list(islice(chain(speech, _synthetic(length, prober.sample_rate)), SOUNDS)))
    fingerprint: list[tuple[Label, float | None]] = []
    for output in prober.pace.outputs([sounds.to(prober.device)]):
        entropies = (
            read([output], entropy=True).values.tolist() if has_scores(output) else [None] * len(output)
        )
        fingerprint += zip(labels_in(output), entropies, strict=True)
    return fingerprint


def _synthetic(length: int, sample_rate: int) -> Iterator[Tensor]:
    """Gliding buzzes and noise, with random resonances and loudness. Saved files depend on these sounds."""
    # numpy guarantees that RandomState gives the same numbers in every release.
    rng = np.random.RandomState(0)

    def curve(size: int, points: int, low: float, high: float) -> np.ndarray:
        return np.interp(np.linspace(0, points - 1, size), np.arange(points), rng.uniform(low, high, points))

    while True:
        phase = 2 * np.pi * np.cumsum(curve(length, 3, 80, 300)) / sample_rate
        source = np.exp(20 * (np.cos(phase) - 1)) + 10 ** curve(length, 5, -3, -0.5) * rng.randn(length)
        spectrum = np.fft.rfft(source - source.mean()) * 10 ** curve(length // 2 + 1, 24, -2, 0)
        sound = np.fft.irfft(spectrum, length) * 10 ** curve(length, 6, -2, 0)
        yield torch.from_numpy(sound * rng.uniform(0.05, 0.5) / (np.abs(sound).max() or 1)).float()
