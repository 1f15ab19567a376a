"""False pages, delays and real data for the tasks multilabel and forecast."""
