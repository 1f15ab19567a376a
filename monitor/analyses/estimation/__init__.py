"""Performance before labels arrive, and concept drift."""
