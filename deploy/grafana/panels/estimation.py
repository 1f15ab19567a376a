from deploy.grafana.builders import Panel, graph, own

_METRIC = 'metric="$metric"'


def panels() -> list[Panel]:
    return [
        graph(
            "Estimated $metric",
            "none",
            {
                "estimated": own("estimated_performance", _METRIC),
                "{{bound}}": own("estimated_performance_bound", _METRIC),
                "realised": own("performance", _METRIC),
            },
            "The estimate covers the latest predictions; the realised figure waits for their labels.",
        ),
        graph(
            "Realised less estimated",
            "none",
            {"{{metric}}": own("estimate_gap")},
            "On the same mature cohorts. A lasting gap is concept drift.",
        ),
    ]
