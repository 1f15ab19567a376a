"""The alert rule: fire when a share of traffic stays above its normal band for long enough."""
