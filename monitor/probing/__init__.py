"""A fixed suite of prompts, put to a language model."""
