"""Real flights with an injected incident, to try the monitor without any service."""
