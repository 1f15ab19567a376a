"""The built-in scorers that run a model. They need the `neural` extra, and load in the worker alone."""
