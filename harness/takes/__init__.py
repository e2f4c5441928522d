"""Takes: the playback files that hold the clips, and the markers between the clips."""

from harness.takes.playback import (
    GAP_S,
    GUARD_S,
    MAX_MARKER_DB,
    Slot,
    Source,
    Take,
    estimate_duration_s,
    load_takes,
    reading_playback,
    write_takes,
    writing_wav,
)

__all__ = [
    "GAP_S",
    "GUARD_S",
    "MAX_MARKER_DB",
    "Slot",
    "Source",
    "Take",
    "estimate_duration_s",
    "load_takes",
    "reading_playback",
    "write_takes",
    "writing_wav",
]
