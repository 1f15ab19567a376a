"""Missing, malformed, new and repeated data, and volume."""
