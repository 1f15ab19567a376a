"""What every layer shares: errors, the clock, limits, units and value types."""
