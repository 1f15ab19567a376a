"""What is worked out beside drift and performance. Each subpackage is one `Analysis` and its settings."""
