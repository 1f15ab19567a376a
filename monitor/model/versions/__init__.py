"""Versions of a model that are judged against references of their own."""
