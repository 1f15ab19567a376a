"""The mathematics of model-based scores."""
