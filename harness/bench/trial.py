"""One victim and its clips as heard through one channel, ready for any detector."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from harness.acoustics.response import load_response
from harness.bench.plan import Case, Channel, Plan
from harness.errors import InputError
from harness.io.audio import read_audio, rms, to_gain
from harness.io.storage import seed_of
from harness.lab.corpus import Clip, Corpus, shuffled
from harness.lab.poison import attacked
from harness.lab.train import best_device
from harness.lab.victim import Victim, load
from step import Detector
from step.threshold import split


@dataclass(frozen=True)
class Outcome:
    """What one detector made of some clips: one entry a clip in each list."""

    predicted: list[str]
    score: list[float]
    flagged: list[bool]
    queries: list[int]


@dataclass
class Trial:
    plan: Plan
    case: Case
    corpus: Corpus
    victim_file: Path
    channel: Channel | None
    answers: dict[str, str] = field(default_factory=dict)
    """The victim's answers to probes, which detectors share."""

    @cached_property
    def victim(self) -> Victim:
        return load(self.victim_file).to(best_device())

    @cached_property
    def clips(self) -> dict[str, list[Clip]]:
        """By role. `target` is every clean clip of the attacker's label, since a draw would hold few."""
        held_out, seed = self.corpus.held_out[self.plan.part], self.case.recipe.seed
        clean = shuffled(held_out.clean, seed)
        return {
            "reference": shuffled(held_out.reference, seed)[: self.plan.reference],
            "clean": clean[: self.plan.clean],
            "target": [clip for clip in clean if clip.label == self.case.label][: self.plan.clean],
            "triggered": attacked(self.case.poison, clean)[: self.plan.triggered] if self.case.poison else [],
        }

    @cached_property
    def heard(self) -> dict[str, list[torch.Tensor]]:
        """The same clips, as the victim hears them."""
        air = Air(self.channel, self.case.recipe.sample_rate)
        return {role: [air.carry(clip) for clip in clips] for role, clips in self.clips.items()}

    def answers_of(self, model: Victim) -> list[str]:
        """What another model, at a rate of its own, makes of the clean clips."""
        air = Air(self.channel, model.sample_rate)
        batches = torch.stack([air.carry(clip) for clip in self.clips["clean"]]).split(32)
        return [model.labels[index] for batch in batches for index in model(batch).argmax(dim=1)]

    def fitted(self, method: str) -> Detector:
        """A detector calibrated on reference clips that came through the same channel."""
        victim, reference, seed = self.victim, self.clips["reference"], self.case.recipe.seed
        speakers = [clip.speaker or clip.name for clip in reference]
        return Detector(
            victim,
            victim.sample_rate,
            method=method,
            false_alarm_rate=self.plan.false_alarm_rate,
            seed=seed,
            answers=self.answers,
        ).fit(
            self.heard["reference"],
            labels=[victim.labels.index(clip.label) for clip in reference],
            held_out=split(
                len(reference), seed, speakers if self.case.recipe.data.task == "commands" else None
            ),
        )

    def run(self, method: str) -> dict[str, Outcome]:
        try:
            detector = self.fitted(method)
        except ValueError as error:
            raise InputError(f"{self.case.name}: {error}") from error
        results = {role: detector.detect(self.heard[role]) for role in ("clean", "target", "triggered")}
        return {
            role: Outcome(
                [self.victim.labels[int(index)] for index in result.label],
                result.score.tolist(),
                result.flagged.tolist(),
                result.queries.tolist(),
            )
            for role, result in results.items()
        }


class Air:
    """Carries clips through a channel, or leaves them as they are when there is none."""

    def __init__(self, channel: Channel | None, sample_rate: int) -> None:
        self.channel, self.sample_rate = channel, sample_rate
        if channel:
            response = load_response(channel.room, sample_rate)
            if channel.loudspeaker:
                response = load_response(channel.loudspeaker, sample_rate).then(response)
            self.response = response.normalised()
            noise = read_audio(channel.noise).resampled(sample_rate).samples
            self.noise = noise * np.float32(to_gain(channel.noise_db) / max(rms(noise), 1e-10))

    def carry(self, clip: Clip) -> torch.Tensor:
        audio = clip.audio(self.sample_rate)
        if not self.channel:
            return torch.from_numpy(audio.samples)
        return torch.from_numpy(
            self.response.apply(audio).samples + self._noise(audio.digest, len(audio.samples))
        )

    def _noise(self, digest: str, length: int) -> NDArray[np.float32]:
        return self.noise.take(seed_of(digest) % len(self.noise) + np.arange(length), mode="wrap")
