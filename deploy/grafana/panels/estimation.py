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
                "realised": f"{own('performance', _METRIC)} unless on (model) {own('unweighted_info')}",
            },
            "The estimate covers the latest predictions; the realised figure waits for their labels. "
            "Estimates ignore weights, so a weighted model's realised figure is left out.",
        ),
        graph(
            "Realised less estimated",
            "none",
            {"{{metric}}": own("estimate_gap")},
            "On the same mature cohorts. A lasting gap is concept drift.",
        ),
    ]
