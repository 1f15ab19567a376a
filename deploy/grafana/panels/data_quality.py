from deploy.grafana.builders import Panel, graph, own


def panels() -> list[Panel]:
    columns = {
        "new": own("new_columns"),
        "new, of high cardinality": own("new_high_cardinality_columns"),
        "vanished": own("vanished_columns"),
    }
    return [
        graph(
            "Bad values and duplicates",
            "percentunit",
            {"{{column}}: {{check}}": own("bad_values_ratio"), "duplicates": own("duplicate_ratio")},
        ),
        graph(
            "Volume against usual",
            "percentunit",
            {"volume": own("volume_ratio")},
            "The window's predictions over the usual number at this time of day and week.",
        ),
        graph("New and vanished columns", "none", columns),
        graph("Distinct values", "none", {"{{column}}": own("distinct_values")}),
    ]
