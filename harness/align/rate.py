"""Finding the rate at which a recording was really made, when its markers do not fit the one in its header.

A marker can be read only within about 1,000 ppm of the right rate, but its sync is found much further off.
So the syncs choose among the usual rates, and the markers' codes among small steps around those.
"""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from harness.acoustics.stream import Reader
from harness.align.dsp import RATE
from harness.align.follow import MAX_DRIFT, MIN_AGREEMENT
from harness.align.result import Alignment
from harness.align.scan import Rate, Track
from harness.align.search import MarkerReader, find_syncs
from harness.io.audio import Samples, decode
from harness.takes import Take

USUAL_RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000)
STEPS = 20  # of `MAX_DRIFT` each way, which covers 2%
EXCERPTS, EXCERPT_S = 12, 10
AROUND_S = 3.5  # of sound on each side of a sync, whose markers help to read it


def true_rate(recording: Path, tried: Alignment, takes: Sequence[Take]) -> Rate | None:
    """The rate at which a marker of `takes` is best read, in the channel that was `tried`."""
    samples = _excerpts(recording, tried)
    heard = {rate: _clearest(samples, rate) for rate in {tried.sample_rate, *USUAL_RATES}}
    agreements = {}
    for nominal in sorted(heard, key=heard.__getitem__)[-2:]:
        clarity, at_s = heard[nominal]
        near = samples[max(int((at_s - AROUND_S) * nominal), 0) : int((at_s + AROUND_S) * nominal)]
        for step in range(-STEPS, STEPS + 1) if clarity else ():
            rate = Rate(nominal, 1 + step * MAX_DRIFT)
            agreements[rate] = _agreement(near, rate, takes)
    best = max(agreements, key=agreements.__getitem__, default=None)
    return best if best and agreements[best] >= MIN_AGREEMENT else None


def _excerpts(recording: Path, tried: Alignment) -> Samples:
    """Parts from all over a recording, joined, so that the work does not grow with its length."""
    length = EXCERPT_S * tried.sample_rate
    skipped = max(round(tried.duration_s * tried.sample_rate / EXCERPTS) - length, 0)
    with closing(decode(recording, salvage=True, sound_track=tried.sound_track)) as blocks:
        reader = Reader(block[tried.channel - 1] for block, _ in blocks)
        parts: list[Samples] = []
        for _ in range(EXCERPTS):
            parts += reader.take(length)
            for _ in reader.take(skipped):
                pass
    return np.concatenate(parts)


def _clearest(samples: Samples, nominal: int) -> tuple[float, float]:
    """How clearly syncs are heard at a rate, and the time of the clearest."""
    with ExitStack() as files:
        syncs = find_syncs(Track.of(files, Rate(nominal), samples))
    return syncs.clarity, float(syncs.at[syncs.score.argmax()] / RATE) if len(syncs.at) else 0.0


def _agreement(samples: Samples, rate: Rate, takes: Sequence[Take]) -> float:
    with ExitStack() as files:
        track = Track.of(files, rate, samples)
        syncs = find_syncs(track)
        if not len(syncs.at):
            return 0.0
        return MarkerReader(track, syncs, takes).read(int(syncs.score.argmax()))[1].agreement
