"""Matched pairs in closed steps: cohorts, evidence and change signals."""
