"""`expect:`, the limits that a run must meet to exit 0."""

from harness.gate.expect import ExpectSpec, judge
from harness.gate.odds import forecast
from harness.gate.outputs import write_outputs

__all__ = ["ExpectSpec", "forecast", "judge", "write_outputs"]
