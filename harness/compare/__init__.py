"""Compares a run with a baseline."""

from harness.compare.paired import compare, write_comparison

__all__ = ["compare", "write_comparison"]
