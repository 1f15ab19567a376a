"""Measures of generated text, alone and against references."""
