"""Predictions in closed steps: drift scores, evidence and history."""
