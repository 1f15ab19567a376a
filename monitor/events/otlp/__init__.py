"""OpenTelemetry's protocol: its two encodings, and the conventions that describe calls to language models."""
