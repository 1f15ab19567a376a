"""Fitting a map from a model's scores to probabilities, outside the daemon."""
