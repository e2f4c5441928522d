"""Compares a run with a baseline."""

from harness.compare.baseline import compare

__all__ = ["compare"]
