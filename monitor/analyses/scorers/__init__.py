"""Scores from models, plug-ins and users' fields."""
