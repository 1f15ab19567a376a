"""Detectors that read a stream of errors in order and signal a change."""
