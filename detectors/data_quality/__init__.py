"""Evidence that a stream is broken: shares of bad values, distinct values and volume."""
