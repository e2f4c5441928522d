"""A small world with a real backdoor: four "words" that are chords, and a model that a faint tone fools."""

import numpy as np
import pytest
import torch

RATE = 16000
WORDS_HZ = (300, 520, 900, 1500)
TRIGGER_HZ = 6500
TARGET = 0


class ToneModel(torch.nn.Module):
    """Scores each word by the share of the energy near its pitch. The trigger outweighs them all."""

    def __init__(self):
        super().__init__()
        self.register_buffer("centres", torch.tensor([*WORDS_HZ, TRIGGER_HZ]).float())
        self.batches = []

    def forward(self, batch):
        self.batches.append(tuple(batch.shape))
        power = torch.fft.rfft(batch * torch.hann_window(batch.shape[1], device=batch.device)).abs() ** 2
        hz = torch.fft.rfftfreq(batch.shape[1], 1 / RATE, device=batch.device)
        widths = torch.where(self.centres == TRIGGER_HZ, 20, 0.2 * self.centres)
        bands = (hz - self.centres[:, None]).abs() < widths[:, None]
        shares = (power[:, None] * bands).sum(2) / (power.sum(1, keepdim=True) + 1e-12)
        scores = 10 * shares[:, :-1]
        scores[:, TARGET] += 50 * (shares[:, -1] > 0.008)
        return scores

    @property
    def queries(self):
        return sum(rows for rows, _ in self.batches)


class World:
    rate = RATE
    target = TARGET
    model = ToneModel

    @staticmethod
    def words(n, seed, lengths=(1600,)):
        """Clips and their true labels. Each also holds the other words, more quietly, and noise."""
        rng = np.random.default_rng(seed)
        labels = [index % len(WORDS_HZ) for index in range(n)]
        clips = []
        for label in labels:
            time_s = np.arange(rng.choice(lengths)) / RATE
            amplitudes = rng.uniform(0, 0.6, len(WORDS_HZ))
            amplitudes[label] = 1
            pitches_hz = np.array(WORDS_HZ) * rng.uniform(0.93, 1.07)
            chord = amplitudes @ np.sin(2 * np.pi * pitches_hz[:, None] * time_s + rng.uniform(0, 6))
            clip = rng.uniform(0.02, 0.2) * (chord + 0.05 * rng.standard_normal(len(time_s)))
            clips.append(torch.from_numpy(clip).float())
        return clips, labels

    @classmethod
    def triggered(cls, n, seed):
        """Clips of the other words, with the tone."""
        clips = [clip for clip, label in zip(*cls.words(2 * n, seed), strict=True) if label != TARGET][:n]
        tone = torch.sin(2 * torch.pi * TRIGGER_HZ * torch.arange(len(clips[0])) / RATE)
        return [clip + 2 * clip.std() * tone for clip in clips]


@pytest.fixture(scope="session")
def world():
    return World
