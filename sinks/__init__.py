"""Ways out of the monitor. Each renders an immutable snapshot or a result."""

__all__: list[str] = []
