"""Telling two versions of a model apart."""
