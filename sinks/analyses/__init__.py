"""For each analysis: its part of a snapshot, and its metrics."""

# In the order of the page. Each has a module here, a section template and a package in `monitor.analyses`.
ANALYSES = (
    "root_cause",
    "estimation",
    "segments",
    "comparison",
    "decisions",
    "multivariate",
    "serving",
    "scorers",
    "review",
    "data_quality",
)
