from sinks.analyses.versions import VersionsView, VersionView


def sample_view():
    columns = {"tenure": {"psi": 0.04, "missing_share": 0.0}, "score": {"psi": 0.2, "missing_share": 0.0}}
    metrics = {"roc_auc": 0.71, "f1": 0.4}
    declared = VersionView(
        "v2",
        "monitoring",
        True,
        None,
        None,
        "v2.parquet",
        20_000,
        0.3,
        900,
        800,
        columns,
        metrics,
        metrics,
        None,
    )
    note = "It learns its reference until 2025-06-20T00:00:00Z."
    learning = VersionView(
        "v3", "learning", False, "adds age", 1_749_990_000.0, None, None, 0.5, 40, 0, {}, {}, {}, note
    )
    return VersionsView((declared, learning))
