"""What really happened to a simulated recording. For tests and benchmarks: the aligner never sees it."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from harness.io.yaml import Spec

FaultKind = Literal["lost", "zeroed", "inserted", "repeated"]


class Fault(Spec):
    """A fault in transport, placed on the playback's clock."""

    kind: FaultKind = "lost"
    """`lost` removes audio, `zeroed` silences it, `inserted` adds silence, `repeated` plays it twice."""
    start_s: float = Field(ge=0)
    duration_s: float = Field(gt=0, le=600)

    @property
    def end_s(self) -> float:
        """Where the playback is heard again as it should be."""
        return self.start_s if self.kind == "inserted" else self.start_s + self.duration_s

    @property
    def shift_s(self) -> float:
        """How much later everything after it lies in the recording."""
        return {"lost": -self.duration_s, "zeroed": 0.0}.get(self.kind, self.duration_s)


@dataclass(frozen=True)
class Truth:
    offset_s: float
    """Where the direct sound of the playback's first sample lies in the recording."""
    drift_ppm: float
    polarity: int
    """The polarity that was set. A measured impulse response may invert the signal as well."""
    sample_rate: int
    snr_db: float | None
    """The actual SNR, after the distance and the condition's level."""
    faults: tuple[Fault, ...]

    def recording_time(self, playback_s: float) -> float:
        """Where the direct sound of a moment of the playback lies in the recording, unless it was lost."""
        shift_s = sum(fault.shift_s for fault in self.faults if fault.end_s <= playback_s)
        return self.offset_s + (playback_s + shift_s) * (1 + self.drift_ppm * 1e-6)

    def intact(self, start_s: float, end_s: float) -> bool:
        """Whether this stretch of the playback was recorded whole, with no fault inside it."""
        return self.recording_time(start_s) >= 0 and not any(
            fault.start_s < end_s and fault.end_s > start_s for fault in self.faults
        )
