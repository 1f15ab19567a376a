"""Mergeable summaries of predictions matched with their labels, and the metrics they give."""
