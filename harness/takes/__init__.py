"""Takes: the playback files that hold the clips, and the markers between the clips."""

from harness.takes.playback import Slot, Take, load_takes
from harness.takes.writing import Source, estimate_duration_s, write_takes

__all__ = ["Slot", "Source", "Take", "estimate_duration_s", "load_takes", "write_takes"]
