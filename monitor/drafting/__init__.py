"""Inferring a model's config from a table, for `init` and `backtest`."""
