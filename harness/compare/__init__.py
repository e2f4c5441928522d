"""Compares a run with a baseline."""

from harness.compare.baseline import compare
from harness.results.outputs import write_comparison

__all__ = ["compare", "write_comparison"]
