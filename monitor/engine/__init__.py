"""From decoded events to figures. `run`, `replay` and `demo` share it."""
