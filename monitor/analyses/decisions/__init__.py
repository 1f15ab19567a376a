"""Intervals, costs and thresholds."""
