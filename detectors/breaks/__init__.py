"""The rule that asks whether a column is broken."""
