"""The quality of ranked lists."""
