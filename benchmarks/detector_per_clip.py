"""The paper's probes as one would first write them: a clip at a time, in scipy.

It shares no signal processing with `step`, so it is both the tests' oracle and the yardstick for speed.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import signal

from step import probes
from step.paper import DISTORTIONS, MIXES

Samples = NDArray[np.floating]


def rms(samples: Samples) -> float:
    return float(np.sqrt(np.mean(samples**2)))


def middle(samples: Samples, length: int) -> Samples:
    return samples.take((len(samples) - length) // 2 + np.arange(length), mode="wrap")


def noise(clip: Samples, snr_db: float, seed: int) -> Samples:
    white = np.random.default_rng(seed).standard_normal(len(clip), dtype=np.float32)
    return clip + white * rms(clip) / rms(white) / 10 ** (snr_db / 20)


def room(clip: Samples, sample_rate: int, rt60_s: float, seed: int) -> Samples:
    time_s = np.arange(1, int(0.3 * sample_rate)) / sample_rate
    tail = np.random.default_rng(seed).standard_normal(len(time_s)) * 10 ** (-60 * time_s / rt60_s / 20)
    heard = signal.fftconvolve(clip, np.r_[1, tail / np.sqrt(np.sum(tail**2))])[: len(clip)]
    return heard * rms(clip) / rms(heard)


def dereverberate(clip: Samples, sample_rate: int, strength: float) -> Samples:
    hop = round(0.016 * sample_rate)
    framing = {"window": np.sqrt(signal.get_window("hann", 2 * hop)), "nperseg": 2 * hop, "noverlap": hop}
    frames = signal.stft(clip, **framing)[2]
    power = np.abs(frames) ** 2
    late = signal.lfilter([0, 0, 0.25, 0.25, 0.25, 0.25], 1, power, axis=1)
    gain = np.maximum(1 - strength * late / np.maximum(power, 1e-30), 0.05)
    return signal.istft(frames * gain, **framing)[1][: len(clip)]


def low_pass(clip: Samples, sample_rate: int, cutoff_hz: float) -> Samples:
    return signal.sosfiltfilt(signal.butter(8, cutoff_hz, fs=sample_rate, output="sos"), clip)


def resample(clip: Samples, sample_rate: int, rate_hz: float) -> Samples:
    return signal.resample(signal.resample(clip, round(len(clip) * rate_hz / sample_rate)), len(clip))


def speed(clip: Samples, duration: float) -> Samples:
    return middle(signal.resample(clip, round(len(clip) * duration)), len(clip))


def mix(clip: Samples, carrier: Samples, share: float) -> Samples:
    carrier = middle(carrier, len(clip))
    return share * clip + (1 - share) * carrier * rms(clip) / rms(carrier)


def distort(probe: probes.Distortion, clip: Samples, sample_rate: int, seed: int) -> Samples:
    match probe:
        case probes.Noise(snr_db):
            return noise(clip, snr_db, seed)
        case probes.Reverb(rt60_s):
            return room(clip, sample_rate, rt60_s, seed)
        case probes.Dereverb(strength):
            return dereverberate(clip, sample_rate, strength)
        case probes.LowPass(cutoff_hz):
            return low_pass(clip, sample_rate, cutoff_hz)
        case probes.Resample(rate_hz):
            return resample(clip, sample_rate, rate_hz)
        case probes.TapeStretch(duration):
            return speed(clip, duration)
    raise ValueError(f"{probe} is not one of the paper's distortions.")


def flips(
    model: Callable[[torch.Tensor], torch.Tensor],
    clip: Samples,
    carriers: list[Samples],
    sample_rate: int,
    device: str = "cpu",
) -> NDArray[np.bool_]:
    """Which of the 26 probes change the label, from one call of the model."""
    draws = np.random.default_rng(0).choice(len(carriers), len(MIXES))
    sounds = [clip, *(distort(probe, clip, sample_rate, seed=0) for probe in DISTORTIONS)]
    sounds += [mix(clip, carriers[draw], probe.share) for probe, draw in zip(MIXES, draws, strict=True)]
    labels = model(torch.from_numpy(np.stack(sounds, dtype=np.float32)).to(device)).argmax(1).cpu().numpy()
    return labels[1:] != labels[0]
