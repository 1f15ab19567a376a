"""Kinds of model: what their events carry and how their quality is summarised."""
