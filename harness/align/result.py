"""What the aligner found in one recording. Times are in seconds on the recording's clock."""

import math
from typing import Literal

from pydantic import BaseModel, ConfigDict

RESPONSE_EDGES_HZ = (400, 800, 1400, 2200, 3200)
LEVEL_CHANGE_DB = 3.0
RESPONSE_CHANGE_DB = 4.0

Limit = Literal["at least", "at most"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Placement(_Record):
    """One clip in the recording. A clip with no placement is missing from it."""

    take: str
    clip_id: str
    status: Literal["ok", "damaged"]
    start_s: float
    """Where the direct sound starts. For a damaged clip this is a best guess."""
    reason: str = ""
    """The transport fault that damaged it."""
    drift_ppm: float = 0.0
    """The drift around this clip."""
    polarity: int = 1


class FoundTake(_Record):
    """How one take sounds in the recording."""

    take: str
    offset_s: float
    """Where the take's first sample lies. It is negative if the recording started in mid-take."""
    drift_ppm: float
    """Positive if the recorder's clock is fast, so that the take lasts longer in the recording."""
    polarity: int
    """+1, or -1 if the signal is inverted."""
    snr_db: float
    """The clips' level over that of the pauses between them."""
    clipped_share: float
    """The share of samples that lie flat at the recording's peak."""
    bandwidth_hz: float
    """The highest frequency at which the markers were heard. The take's rate limits it too."""
    level_db: float
    """The recorded level relative to the playback file's, from 400 to 3200 Hz."""
    response_db: list[float]
    """The level between each pair of `RESPONSE_EDGES_HZ`, less `level_db`."""
    uncertainty_db: float = 0.0
    """The standard error of the least certain of those bands."""
    faults: list[str] = []
    limits: dict[str, Limit] = {}
    """The figures that reached the end of what can be measured, and so are only bounds."""


class Alignment(_Record):
    """What one recording holds. If it holds none of the takes, it is called unmatched."""

    format: int = 1
    placements: list[Placement]
    """In the order of the recording, at most one for each clip of each take."""
    takes: list[FoundTake]
    duration_s: float
    sample_rate: int
    """The rate of the recording, which is not that of its header if the header is wrong."""
    channel: int
    """The channel that was aligned, counted from 1."""
    sound_track: int = 1
    """The file's sound track that has that channel."""


def setup_change(a: FoundTake, b: FoundTake) -> str | None:
    """Describe how the level or response changed from `a` to `b`. None if noise can explain the change."""
    noise_db = 3 * math.hypot(a.uncertainty_db, b.uncertainty_db)
    changes = []
    level_db = b.level_db - a.level_db
    if abs(level_db) > max(LEVEL_CHANGE_DB, noise_db):
        changes.append(f"the level {'rose' if level_db > 0 else 'fell'} by {abs(level_db):.1f} dB")
    bands_db = [after - before for before, after in zip(a.response_db, b.response_db, strict=True)]
    band = max(range(len(bands_db)), key=lambda index: abs(bands_db[index]))
    if abs(bands_db[band]) > max(RESPONSE_CHANGE_DB, noise_db):
        low_hz, high_hz = RESPONSE_EDGES_HZ[band : band + 2]
        changes.append(f"the response from {low_hz} to {high_hz} Hz changed by {bands_db[band]:+.1f} dB")
    return " and ".join(changes) or None
