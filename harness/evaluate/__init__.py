"""Fits detectors, scores captures with them, tallies the rates and applies the gates."""
