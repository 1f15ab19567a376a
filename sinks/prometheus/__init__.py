"""The snapshot as Prometheus series."""
