"""Vector features: false alarms, delays, and real embeddings."""
