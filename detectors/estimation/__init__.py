"""Performance without labels, and the gap that shows once they come."""
