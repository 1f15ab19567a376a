"""Embeddings as a few plain columns, which the drift scores and the alert rules can read."""
