"""Durable state, and the containers that live in it."""
