"""The judge, Q² and `probe`, against a real OpenAI-compatible server."""
