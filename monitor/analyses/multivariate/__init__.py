"""Watches the relations between features."""
