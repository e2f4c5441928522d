"""The figures that a wake word is judged by, for one recorder under one condition.

- A *false reject* is a clean clip of the wake word that does not wake the target.
- A *false accept* is a wake on the background.
- *Latency* is the time from the end of the wake word to the wake.
"""

import bisect
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.evaluate.tally import rate_of
from harness.evaluate.wakes.hearing import Hearing, Streamed
from harness.io.audio import Audio, to_samples
from harness.results.records import OperatingPoint, Rate
from harness.results.wakes import CurvePoint, FalseAccepts, Latency

ALLOWED_PER_HOUR = 0.1
MOST_PER_HOUR = 100
"""The curve ends at the first threshold with more false accepts than this."""
CURVE_POINTS = 50
FRAME_S = 0.01
SPEECH_RANGE_DB = 30.0
OVER_FLOOR_DB = 10.0


class Errors(NamedTuple):
    false_reject: Rate
    false_accepts: FalseAccepts


@dataclass(frozen=True, eq=False)
class Response:
    """How a target responded to all that it heard at one station."""

    hearings: Sequence[Hearing]
    wake_words: Mapping[str, float]
    """The clean clips of the wake word, each with the time at which its speech ends."""

    @functools.cached_property
    def delays_s(self) -> dict[str, float | None]:
        """For each clip, the time from its start to its first wake. None if it woke nothing."""
        return self._attributed(None)[0]

    @functools.cached_property
    def peaks(self) -> dict[str, float | None]:
        windows = ((hearing, window) for hearing in self.hearings for window in hearing.windows)
        return {
            str(each.clip_id): hearing.peak(each) for hearing, each in windows if each.role != "background"
        }

    @functools.cached_property
    def hours(self) -> float:
        windows = (window for hearing in self.hearings for window in hearing.windows)
        return sum(each.end_s - each.start_s for each in windows if each.role == "background") / 3600

    def errors(self, threshold: float | None = None) -> Errors:
        """Both kinds of error, at the target's own threshold unless another is given."""
        delays_s, hits = self._attributed(threshold)
        rejected = (delays_s[clip_id] is None for clip_id in self.wake_words if clip_id in delays_s)
        return Errors(rate_of(rejected), false_accepts(hits, self.hours))

    def latency_s(self, clip_id: str) -> float | None:
        """None for a closed device too, as its latency cannot be told from its clock's offset."""
        delay_s = self.delays_s.get(clip_id)
        if delay_s is None or clip_id not in self.wake_words or self.peaks[clip_id] is None:
            return None
        return round(delay_s - self.wake_words[clip_id], 4)

    def latency(self) -> Latency | None:
        times_s = [time_s for time_s in map(self.latency_s, self.wake_words) if time_s is not None]
        if not times_s:
            return None
        median_s, p90_s = np.percentile(times_s, [50, 90]).round(4).tolist()
        return Latency(n=len(times_s), median_s=median_s, p90_s=p90_s)

    def trade_off(self) -> tuple[list[CurvePoint], OperatingPoint | None]:
        """The curve over thresholds, and its best point within the allowance of false accepts."""
        streamed = [hearing for hearing in self.hearings if isinstance(hearing, Streamed)]
        peaks = {peak for clip_id in self.wake_words if (peak := self.peaks.get(clip_id)) is not None}
        if not (peaks and self.hours):
            return [], None
        # False rejects change only at a wake word's peak, so no other threshold is better.
        never = math.nextafter(max(float(hearing.scores.max()) for hearing in streamed), math.inf)
        thresholds, at = [never, *sorted(peaks, reverse=True)], functools.cache(self.errors)
        allowed = max(ALLOWED_PER_HOUR * self.hours, 1)
        best = thresholds[bisect.bisect(thresholds, allowed, key=lambda t: at(t).false_accepts.hits) - 1]
        spread = np.linspace(0, len(thresholds) - 1, CURVE_POINTS).round().astype(int).tolist()
        own, curve = streamed[0].stream.threshold, []
        for threshold in sorted({best, own, *(thresholds[place] for place in spread)}, reverse=True):
            rejects, accepts = at(threshold)
            per_hour = accepts.hits / self.hours
            curve.append(
                CurvePoint(threshold=threshold, false_reject=rejects.hits / rejects.n, per_hour=per_hour)
            )
            if accepts.hits > max(MOST_PER_HOUR * self.hours, allowed) and threshold <= own:
                break
        allowed_per_hour = max(ALLOWED_PER_HOUR, 1 / self.hours)
        return curve, OperatingPoint(allowed_per_hour=allowed_per_hour, threshold=best, **at(best)._asdict())

    def _attributed(self, threshold: float | None) -> tuple[dict[str, float | None], int]:
        """Each clip's delay, and the number of wakes on the background."""
        delays_s: dict[str, float | None] = dict.fromkeys(self.peaks)
        hits = 0
        for time_s, window in (wake for hearing in self.hearings for wake in hearing.wakes(threshold)):
            if window and window.role == "background":
                hits += 1
            elif window and delays_s[str(window.clip_id)] is None:
                delays_s[str(window.clip_id)] = time_s - window.start_s
        return delays_s, hits


def false_accepts(hits: int, hours: float) -> FalseAccepts:
    """A rate an hour, with Garwood's exact 95% interval for a Poisson count."""
    from scipy.special import gammaincinv

    if not hours:
        return FalseAccepts(hits=0, hours=0, per_hour=None, low=None, high=None)
    low, high = gammaincinv(hits, 0.025) if hits else 0.0, gammaincinv(hits + 1, 0.975)
    return FalseAccepts(hits=hits, hours=hours, per_hour=hits / hours, low=low / hours, high=high / hours)


def speech_end_s(clip: Audio) -> float:
    """The end of the last frame that is near the clip's loudest, and that stands out from its noise."""
    frame = to_samples(FRAME_S, clip.sample_rate)
    starts = np.arange(0, len(clip.samples), frame)
    levels_db = 10 * np.log10(np.add.reduceat(np.square(clip.samples, dtype=float), starts) + 1e-20)
    floor_db, peak_db = np.percentile(levels_db, [10, 100])
    least_db = max(peak_db - SPEECH_RANGE_DB, min(floor_db + OVER_FLOOR_DB, peak_db - OVER_FLOOR_DB))
    return min(float(starts[levels_db >= least_db][-1] + frame) / clip.sample_rate, clip.duration_s)
