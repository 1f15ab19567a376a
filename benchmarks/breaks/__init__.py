"""Breaks put into real streams."""
