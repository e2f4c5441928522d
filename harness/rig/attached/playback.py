"""What the loudspeaker's device is sent: the take on its channel, noise on another, zeros on the rest."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile

from harness.acoustics import stream
from harness.errors import InputError
from harness.io.audio import Samples, read_audio, rms, to_db, to_gain, to_samples
from harness.rig.attached.devices import Route
from harness.rig.specs import NoiseSpec

BLOCK_S = 0.25
TAIL_S = 1.25  # allows for the output's buffer, up to 0.5 s of Bluetooth delay, and the input's buffer
NOISE_FADE_S = 0.5
AUDIBLE_DB, FAINT_DB = -30, -50  # relative to the take's peak
TOLERANCE_DB = 0.01
PASSBAND = 0.9  # the share of a rate's band that resampling leaves untouched


def block_peaks(playback: Path) -> Samples:
    """The peak of each `BLOCK_S` of a file."""
    with soundfile.SoundFile(playback) as file:
        blocks = file.blocks(to_samples(BLOCK_S, file.samplerate), dtype="float32")
        return np.array([np.abs(block).max() for block in blocks], np.float32)


def share_out_of_band(playback: Path, sample_rate: int) -> float:
    """The largest share of any block's energy that `sample_rate` cannot carry. Faint blocks are ignored."""
    own_rate = soundfile.info(playback).samplerate
    if sample_rate >= own_rate:
        return 0.0
    size = to_samples(BLOCK_S, own_rate)
    beyond = np.fft.rfftfreq(size, 1 / own_rate) > PASSBAND * sample_rate / 2
    floor = block_peaks(playback).max() * to_gain(FAINT_DB)
    powers = (
        np.abs(np.fft.rfft(block, size)) ** 2
        for block in soundfile.blocks(playback, size)
        if np.abs(block).max() > floor
    )
    return max((float(power[beyond].sum() / power.sum()) for power in powers), default=0.0)


def load_noise(noise: NoiseSpec, route: Route, ceiling_db: float) -> Samples:
    """One loop of a condition's noise, at its level and the device's rate."""
    if "noise" not in route.channels:
        raise InputError(
            "A condition has `noise:`, but nothing can play it. Add `noise_channel:` to `loudspeaker:`."
        )
    samples = read_audio(noise.file).resampled(route.sample_rate).samples
    if not samples.any():
        raise InputError(f"The noise file {noise.file} is silent. Choose another.")
    samples = samples * np.float32(to_gain(noise.level_db) / rms(samples))
    _check_ceiling(f"The noise {noise.file.name}", np.abs(samples).max(), ceiling_db)
    return samples


def _check_ceiling(what: str, peak: float, ceiling_db: float) -> None:
    # A limiter would change the clips, and turning the take down would falsify the recorded gain.
    if not to_db(peak) <= ceiling_db + TOLERANCE_DB:
        raise InputError(
            f"{what} peaks at {to_db(peak):.1f} dBFS, above the loudspeaker's ceiling of "
            f"{ceiling_db:g} dBFS, so it is not played. Lower its level, or raise `ceiling_db`."
        )


class Playback:
    """A mono file, checked against the ceiling and ready to stream at the device's rate."""

    def __init__(self, path: Path, route: Route, ceiling_db: float, noise: NoiseSpec | None = None) -> None:
        self.path, self.route, self.ceiling_db = path, route, ceiling_db
        info = soundfile.info(path)
        self.sample_rate: int = info.samplerate
        self.duration_s: float = info.duration + TAIL_S
        self.frames = to_samples(self.duration_s, route.sample_rate)
        self._peaks = block_peaks(path)
        _check_ceiling("The playback", self._peaks.max(initial=0.0), ceiling_db)
        self._noise = load_noise(noise, route, ceiling_db) if noise else None

    def audible_s(self, start_s: float, end_s: float) -> float:
        """For how long, between two times, a working microphone must have heard something."""
        peaks = self._peaks[int(max(start_s, 0) / BLOCK_S) : int(max(end_s, 0) / BLOCK_S)]
        return BLOCK_S * int(np.sum(peaks > self._peaks.max() * to_gain(AUDIBLE_DB)))

    def blocks(self) -> Iterator[Samples]:
        """Interleaved blocks `[frames, channels]`."""
        ceiling, position = to_gain(self.ceiling_db), 0
        take = soundfile.blocks(self.path, to_samples(BLOCK_S, self.sample_rate), dtype="float32")
        # The silence outlasts the tail, so that rounding never leaves the device waiting for a last frame.
        silence = stream.silence(to_samples(TAIL_S + BLOCK_S, self.sample_rate))
        for mono in stream.resampled(chain(take, silence), self.sample_rate, self.route.sample_rate):
            block = np.zeros((len(mono), self.route.width), np.float32)
            block[:, self.route.channels["takes"] - 1] = mono
            if self._noise is not None:
                at = np.arange(position, position + len(mono))
                fade = np.minimum(at, self.frames - at) / (NOISE_FADE_S * self.route.sample_rate)
                noise = self._noise[at % len(self._noise)] * np.clip(fade, 0, 1)
                block[:, self.route.channels["noise"] - 1] = noise
            position += len(mono)
            yield np.clip(block, -ceiling, ceiling)  # resampling can overshoot a peak that was checked
