"""Drift in the relations between columns."""
