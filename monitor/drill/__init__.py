"""Puts made-up breaks into a model's own data, and finds which of them its alerts would catch."""
