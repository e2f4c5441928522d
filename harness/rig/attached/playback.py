"""What the loudspeaker's device is sent: the take, the attacker and noise, each on a channel of its own."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile

from harness.acoustics import stream
from harness.acoustics.loops import noise_loop
from harness.errors import InputError
from harness.io.audio import Samples, to_db, to_gain, to_samples
from harness.rig.attached.devices import Route
from harness.rig.specs import NoiseSpec

BLOCK_S = 0.25
TAIL_S = 1.25  # allows for the output's buffer, up to 0.5 s of Bluetooth delay, and the input's buffer
NOISE_FADE_S = 0.5
AUDIBLE_DB = -30  # relative to the take's peak
TOLERANCE_DB = 0.01
FILE_CHANNELS = ("takes", "attacker")
"""The loudspeaker that plays each channel of a playback file."""


def block_peaks(playback: Path) -> Samples:
    """The peak of each `BLOCK_S` of a file, `[blocks, channels]`."""
    with soundfile.SoundFile(playback) as file:
        blocks = file.blocks(to_samples(BLOCK_S, file.samplerate), dtype="float32", always_2d=True)
        return np.array([np.abs(block).max(axis=0) for block in blocks], np.float32)


def load_noise(noise: NoiseSpec, route: Route, ceiling_db: float) -> Samples:
    """One loop of a condition's noise, at its level and the device's rate."""
    if "noise" not in route.channels:
        raise InputError(
            "A condition has `noise:`, but nothing can play it. Add `noise_channel:` to `loudspeaker:`."
        )
    samples = noise_loop(noise.file, noise.level_db, route.sample_rate)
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
    """A file, checked against the ceiling and ready to stream at the device's rate."""

    def __init__(self, path: Path, route: Route, ceiling_db: float, noise: NoiseSpec | None = None) -> None:
        self.path, self.route, self.ceiling_db = path, route, ceiling_db
        info = soundfile.info(path)
        self.sample_rate: int = info.samplerate
        self.duration_s: float = info.duration + TAIL_S
        self.frames = to_samples(self.duration_s, route.sample_rate)
        self._sounds = FILE_CHANNELS[: info.channels]
        if not set(self._sounds) <= route.channels.keys():
            raise InputError(
                f"{path} holds an attacker's sound, but nothing can play it. "
                "Add `attacker_channel:` to `loudspeaker:`."
            )
        peaks = block_peaks(path)
        _check_ceiling("The playback", peaks.max(), ceiling_db)
        self._peaks = peaks[:, 0]
        self._noise = load_noise(noise, route, ceiling_db) if noise else None

    def audible_s(self, start_s: float, end_s: float) -> float:
        """For how long, between two times, a working microphone must have heard something."""
        peaks = self._peaks[int(max(start_s, 0) / BLOCK_S) : int(max(end_s, 0) / BLOCK_S)]
        return BLOCK_S * int(np.sum(peaks > self._peaks.max() * to_gain(AUDIBLE_DB)))

    def blocks(self) -> Iterator[Samples]:
        """Interleaved blocks `[frames, channels]`."""
        ceiling, position = to_gain(self.ceiling_db), 0
        columns = [self.route.channels[sound] - 1 for sound in self._sounds]
        for parts in zip(*map(self._channel, range(len(columns))), strict=True):
            block = np.zeros((len(parts[0]), self.route.width), np.float32)
            block[:, columns] = np.transpose(parts)
            if self._noise is not None:
                at = np.arange(position, position + len(block))
                fade = np.minimum(at, self.frames - at) / (NOISE_FADE_S * self.route.sample_rate)
                noise = self._noise[at % len(self._noise)] * np.clip(fade, 0, 1)
                block[:, self.route.channels["noise"] - 1] = noise
            position += len(block)
            yield np.clip(block, -ceiling, ceiling)  # resampling can overshoot a peak that was checked

    def _channel(self, index: int) -> Iterator[Samples]:
        """One channel of the file at the device's rate, and then silence."""
        size = to_samples(BLOCK_S, self.sample_rate)
        sound = (
            block[:, index] for block in soundfile.blocks(self.path, size, dtype="float32", always_2d=True)
        )
        # The silence outlasts the tail, so that rounding never leaves the device waiting for a last frame.
        silence = stream.silence(to_samples(TAIL_S + BLOCK_S, self.sample_rate))
        return stream.resampled(chain(sound, silence), self.sample_rate, self.route.sample_rate)
