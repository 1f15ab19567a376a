"""What `tidegauge check` looks at, and how it says so."""
