"""One model: event time, the join, the trackers, alerts, and the interface of an analysis."""
