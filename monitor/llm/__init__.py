"""Asking a language model through an OpenAI-compatible endpoint."""
