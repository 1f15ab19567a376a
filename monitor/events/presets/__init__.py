"""Envelopes that other systems put around events."""
