"""Drift and performance for each segment and version."""
