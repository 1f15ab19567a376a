"""Events that are posted over HTTP: the daemon's second source of records, beside Kafka."""
