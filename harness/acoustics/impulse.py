"""From recorded sweeps to one impulse response, with the recorder's clock drift measured and undone."""

from dataclasses import dataclass

import numpy as np
import soxr
from scipy import signal

from harness.acoustics.locate import SweepExcerpt, UnusableRecording
from harness.acoustics.response import LEAD_S, Response, first_arrival
from harness.acoustics.sweep import DECAY_S, LOW_HZ, Span, Sweeps, deconvolve
from harness.io.audio import Samples, to_samples

BEFORE_S = 0.1
"""How far the direct sound may precede the strongest arrival."""
MIN_STRETCH_S = 0.3
MAX_JUMP_S = 0.0003
"""If the two gaps between the sweeps disagree on the drift by more than this, one has a dropout."""


@dataclass(frozen=True)
class Impulse:
    response: Response
    """It has its true level and polarity, and includes the noise that follows the decay."""
    drift_ppm: float | None
    offset_s: float
    """Where the direct sound of the playback's first sample lies in the recording."""
    recorded: Samples
    """The excerpt, on the playback's clock and at its rate."""
    origin: int
    """The sample of `recorded` at which the playback starts. Negative if the recorder started later."""

    def heard_during(self, span_s: Span) -> Samples | None:
        """What was recorded of this stretch of the playback. None if too little to measure."""
        start, stop = (self.origin + to_samples(at_s, self.response.sample_rate) for at_s in span_s)
        heard = self.recorded[max(start, 0) : max(stop, 0)]
        return heard if len(heard) >= MIN_STRETCH_S * self.response.sample_rate else None


def recover_impulse(excerpt: SweepExcerpt, sweeps: Sweeps) -> Impulse:
    """The impulse response that turned the played `sweeps` into the recorded `excerpt`."""
    rate = sweeps.sweep.sample_rate
    left_s = excerpt.audio.duration_s - excerpt.arrivals_s[-1] - sweeps.sweep.duration_s
    if left_s < MIN_STRETCH_S:
        raise UnusableRecording("it stops before the last sweep has died away")
    drift_ppm = _drift_ppm(excerpt, sweeps) if len(sweeps.starts_s) > 1 else None
    stretch = 1 + (drift_ppm or 0) * 1e-6
    recorded = soxr.resample(excerpt.audio.samples, excerpt.audio.sample_rate * stretch, rate)

    before = to_samples(BEFORE_S, rate)
    responses = np.pad(_deconvolved(recorded, sweeps), (before, rate))
    first = to_samples(excerpt.arrivals_s[0] / stretch, rate)
    length = before + to_samples(min(left_s, DECAY_S), rate)
    starts = [first + to_samples(start_s - sweeps.starts_s[0], rate) for start_s in sweeps.starts_s]
    # Taking the median means that a door or a cough during one sweep leaves no trace.
    samples = np.median([responses[start : start + length] for start in starts], axis=0)

    direct = first_arrival(samples[: 2 * before], rate)
    lead = min(to_samples(LEAD_S, rate), direct)
    origin = first - before + direct - to_samples(sweeps.starts_s[0], rate)
    offset_s = excerpt.start_s + origin / rate * stretch
    response = Response(samples[direct - lead :], rate, lead / rate)
    return Impulse(response, drift_ppm, offset_s, recorded, origin)


def _deconvolved(recorded: Samples, sweeps: Sweeps) -> Samples:
    """Rumble below the audible range is removed first, since it would be mistaken for reverberation."""
    high_pass = signal.butter(2, LOW_HZ, "highpass", fs=sweeps.sweep.sample_rate, output="sos")
    return deconvolve(signal.sosfilt(high_pass, recorded).astype(np.float32), sweeps.sweep)


def _drift_ppm(excerpt: SweepExcerpt, sweeps: Sweeps) -> float:
    """The drift, from the lags between the sweeps. It blurs each response alike, so they stay exact."""
    rate = sweeps.sweep.sample_rate
    before = to_samples(BEFORE_S, rate)
    responses = np.pad(_deconvolved(excerpt.audio.resampled(rate).samples, sweeps), before)
    starts = np.array([to_samples(at_s, rate) for at_s in excerpt.arrivals_s])
    windows = [responses[start : start + 3 * before] for start in starts]
    heard_s = (starts + [_lag(window, windows[1]) for window in windows]) / rate
    played_s = np.array(sweeps.starts_s)
    stretch = (heard_s[-1] - heard_s[0]) / (played_s[-1] - played_s[0])
    jump_s = 2 * np.abs(np.diff(heard_s) - stretch * np.diff(played_s)).max()
    if jump_s > MAX_JUMP_S:
        raise UnusableRecording(f"a dropout of {jump_s * 1000:.1f} ms lies between its sweeps")
    return float((stretch - 1) * 1e6)


def _lag(later: Samples, earlier: Samples) -> float:
    """How far `later` lags behind `earlier`, to a sixteenth of a sample."""
    correlation = signal.correlate(later, earlier)
    peak = int(correlation.argmax())
    around = signal.resample_poly(np.pad(correlation, 32)[peak : peak + 65], 16, 1)
    return peak - (len(earlier) - 1) + around.argmax() / 16 - 32
