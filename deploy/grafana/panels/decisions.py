from deploy.grafana.builders import Panel, graph, own

_METRIC = 'metric="$metric"'


def panels() -> list[Panel]:
    return [
        graph(
            "$metric with its 95% interval",
            "none",
            {"realised": own("performance", _METRIC), "{{bound}}": own("performance_bound", _METRIC)},
        ),
        graph(
            "$metric less the reference's",
            "none",
            {"gap": own("performance_gap", _METRIC), "{{bound}}": own("performance_gap_bound", _METRIC)},
            "The gap is beyond sampling noise while both bounds are on one side of zero.",
        ),
        graph(
            "Cost of mistakes",
            "short",
            {"realised": own("realised_cost"), "saving at the {{choice}} threshold": own("threshold_saving")},
            "Over the quality window. Needs `costs`.",
        ),
        graph("Cost for each prediction", "none", {"realised": own("realised_mean_cost")}, "Needs `costs`."),
        graph("Thresholds", "none", {"{{choice}}": own("decision_threshold")}, "Needs `costs`."),
        graph(
            "At the review capacity",
            "percentunit",
            {"{{metric}}": own("capacity_performance")},
            "Needs `review_capacity`.",
        ),
    ]
