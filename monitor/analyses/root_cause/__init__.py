"""Explains alerts: which columns and segments changed, and since when."""
