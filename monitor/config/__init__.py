"""The config file and its settings."""
