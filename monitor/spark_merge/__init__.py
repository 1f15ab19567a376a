"""A model's events as summaries that merge: how they are made, sent, and taken in by the daemon."""
