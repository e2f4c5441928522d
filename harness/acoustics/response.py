"""Impulse responses that know where their direct sound is.

    room = load_response(Path("calibration/rooms/meeting.yaml"), 16000)
    heard = room.apply(clip)

Responses from files are scaled to leave the level of speech unchanged, so only distance and a recorder's
gain move it.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy  # `scipy.signal` is slow to import, and this way it loads only on first use.
import soxr
from numpy.typing import NDArray
from scipy import fft

from harness.acoustics.profile import MAX_RESPONSE_S, Point, Profile, Shoebox, load_profile
from harness.acoustics.shoebox import shoebox_impulse
from harness.acoustics.sofa import is_sofa, read_sofa
from harness.errors import InputError
from harness.io.audio import Audio, Samples, decode, to_gain, to_samples

SPEECH_BAND_HZ = (200, 4000)
ONSET_DB = -20
"""ISO 3382: a response starts where it first comes within 20 dB of its peak."""
LEAD_S = 0.005
"""Kept before the direct sound, for the ringing of band-limiting filters."""


@dataclass(frozen=True, eq=False)
class Response:
    samples: Samples
    sample_rate: int
    direct_s: float = 0.0
    """The time of the first arrival's peak. A later reflection may be stronger."""

    @classmethod
    def identity(cls, sample_rate: int) -> "Response":
        return cls(np.ones(1, np.float32), sample_rate)

    def apply(self, audio: Audio, tail_s: float = 0.0) -> Audio:
        """`audio` as heard through this response. It starts at the direct sound, and is `tail_s` longer."""
        response = self.resampled(audio.sample_rate)
        start = to_samples(response.direct_s, audio.sample_rate)
        length = len(audio.samples) + to_samples(tail_s, audio.sample_rate)
        heard = scipy.signal.fftconvolve(audio.samples, response.samples[: start + length])[start:][:length]
        return Audio(np.pad(heard, (0, length - len(heard))), audio.sample_rate)

    def then(self, other: "Response") -> "Response":
        """This response followed by `other`, as one filter."""
        other = other.resampled(self.sample_rate)
        samples = scipy.signal.fftconvolve(self.samples, other.samples)
        return Response(samples, self.sample_rate, self.direct_s + other.direct_s)

    def scaled(self, gain: float) -> "Response":
        return replace(self, samples=self.samples * np.float32(gain))

    def resampled(self, sample_rate: int) -> "Response":
        """The same filter at another rate."""
        if sample_rate == self.sample_rate:
            return self
        lead = to_samples(LEAD_S, self.sample_rate)
        samples = soxr.resample(np.pad(self.samples, lead), self.sample_rate, sample_rate)
        resampled = Response(samples, sample_rate, self.direct_s + lead / self.sample_rate)
        return resampled.scaled(self.sample_rate / sample_rate)

    def with_reflection(self, delay_s: float, level_db: float) -> "Response":
        """This response plus one echo, `delay_s` later and at `level_db` relative to it."""
        echo = np.zeros(to_samples(delay_s, self.sample_rate) + 1, np.float32)
        echo[0] = 1
        echo[-1] += to_gain(level_db)
        return self.then(Response(echo, self.sample_rate))

    def power_gains(self, frequencies_hz: NDArray[np.floating]) -> NDArray[np.float64]:
        """The mean power gain around each of these rising frequencies, halfway to its neighbours."""
        size = fft.next_fast_len(max(len(self.samples), 2 * self.sample_rate))
        cumulative = np.cumsum(np.abs(fft.rfft(self.samples, size)) ** 2, dtype=np.float64)
        between = (frequencies_hz[1:] + frequencies_hz[:-1]) / 2
        edges = np.r_[frequencies_hz[0], between, frequencies_hz[-1]] * size / self.sample_rate
        return np.diff(np.interp(edges, np.arange(len(cumulative)), cumulative)) / np.diff(edges)

    @property
    def speech_gain(self) -> float:
        """The gain for pink noise between 200 Hz and 4 kHz."""
        return float(np.sqrt(self.power_gains(np.geomspace(*SPEECH_BAND_HZ, 50)).mean()))

    def normalised(self) -> "Response":
        return self.scaled(1 / self.speech_gain)


def first_arrival(samples: NDArray[np.floating], sample_rate: int) -> int:
    """The sample at which the direct sound peaks: the first high peak within 0.5 ms of the onset.

    A peak that is 10 dB weaker than another within the next 2 ms is skipped, as the pre-ringing of a filter.
    """
    magnitude = np.abs(samples)
    ahead = to_samples(0.002, sample_rate)
    onset = next(
        int(loud)
        for loud in np.flatnonzero(magnitude >= magnitude.max() * to_gain(ONSET_DB))
        if magnitude[loud] >= magnitude[loud : loud + ahead].max() * to_gain(-10)
    )
    early = magnitude[onset : onset + to_samples(0.0005, sample_rate) + 1]
    return onset + int(np.argmax((early >= early.max() * to_gain(-4)) & (early >= np.pad(early[1:], (0, 1)))))


def read_response(path: Path, choice: dict[str, int]) -> Response:
    """One response of a SOFA file or one channel of an audio file, since a mix would be a comb filter."""
    if is_sofa(path):
        samples, sample_rate = read_sofa(path, choice, MAX_RESPONSE_S)
    else:
        samples, sample_rate = _read_channel(path, choice.get("receiver", 1))
    if not samples.any() or not np.isfinite(samples).all():
        raise InputError(f"{path} is no impulse response: it is silent, or holds NaN or infinity.")
    direct = first_arrival(samples, sample_rate)
    start = max(direct - to_samples(LEAD_S, sample_rate), 0)
    return Response(samples[start:], sample_rate, (direct - start) / sample_rate).normalised()


def _read_channel(path: Path, number: int) -> tuple[Samples, int]:
    blocks, length, sample_rate = [np.zeros(0, np.float32)], 0, 0
    for block, sample_rate in decode(path):
        if number > len(block):
            raise InputError(f"{path} has no receiver {number}. Choose a channel from 1 to {len(block)}.")
        blocks.append(block[number - 1])
        length += block.shape[1]
        if length > MAX_RESPONSE_S * sample_rate:
            raise InputError(f"{path} is over {MAX_RESPONSE_S} s, too long for an impulse response. Trim it.")
    return np.concatenate(blocks), sample_rate


def curve_response(curve_db: dict[float, float], sample_rate: int) -> Response:
    """The minimum-phase filter with this magnitude, by folding its cepstrum. It keeps the curve's level."""
    size = 2 * fft.next_fast_len(sample_rate // 4)
    points_hz, levels_db = zip(*sorted(curve_db.items()), strict=True)
    frequencies_hz = np.maximum(fft.rfftfreq(size, 1 / sample_rate), 1e-3)
    cepstrum = fft.irfft(np.interp(np.log(frequencies_hz), np.log(points_hz), levels_db) * np.log(10) / 20)
    cepstrum[1 : size // 2] *= 2
    cepstrum[size // 2 + 1 :] = 0
    samples = fft.irfft(np.exp(fft.rfft(cepstrum)))[: size // 4].astype(np.float32)
    return Response(samples, sample_rate, first_arrival(samples, sample_rate) / sample_rate)


def band_response(low_hz: float, high_hz: float, sample_rate: int) -> Response:
    """A linear-phase band-pass filter, 40 ms long. An edge at 0 Hz or beyond the Nyquist rate is open."""
    half = to_samples(0.02, sample_rate)
    if not (edges_hz := [edge_hz for edge_hz in (low_hz, high_hz) if 0 < edge_hz < sample_rate / 2]):
        return Response.identity(sample_rate)
    samples = scipy.signal.firwin(
        2 * half + 1, edges_hz, window="blackman", pass_zero=not low_hz, scale=False, fs=sample_rate
    )
    return Response(samples.astype(np.float32), sample_rate, half / sample_rate)


def shoebox_response(shoebox: Shoebox, distance_m: float | None, source_m: Point | None) -> Response:
    """The room's response. It has unity gain from its own loudspeaker at its own distance."""
    own = Response(*shoebox_impulse(shoebox, shoebox.distance_m, shoebox.loudspeaker_m))
    moved = shoebox_impulse(shoebox, distance_m or shoebox.distance_m, source_m or shoebox.loudspeaker_m)
    return Response(*moved).scaled(1 / own.speech_gain)


def load_response(path: Path, sample_rate: int, distance_m: float | None = None) -> Response:
    """Load the profile, audio file or SOFA file at `path` as a response at `sample_rate`.

    `distance_m` moves the microphone of a shoebox room.
    """
    return response_of(load_profile(path), sample_rate, distance_m)


def response_of(
    profile: Profile, sample_rate: int, distance_m: float | None = None, source_m: Point | None = None
) -> Response:
    """A profile's response. In a shoebox, `distance_m` moves the microphone and `source_m` the source."""
    response = Response.identity(sample_rate)
    if profile.shoebox:
        response = response.then(shoebox_response(profile.shoebox, distance_m, source_m))
    if profile.impulse_response:
        response = response.then(read_response(profile.impulse_response, profile.choice))
    if profile.response_db:
        response = response.then(curve_response(profile.response_db, sample_rate).normalised())
    return response
