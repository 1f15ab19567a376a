"""From bytes to JSON-like values."""
