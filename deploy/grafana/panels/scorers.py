from deploy.grafana.builders import Panel, graph, own, rate


def panels() -> list[Panel]:
    return [
        graph(
            "Scores",
            "none",
            {"{{scorer}}": own("scorer_mean"), "{{scorer}}, reference": own("scorer_reference_mean")},
            "Means over the quality window. For embeddings, the distance to the nearest reference topic.",
        ),
        graph(
            "Drift of scores",
            "none",
            {"{{column}} {{method}}": own("scorer_drift", 'method=~"psi|mauve"')},
            "PSI rises with drift, and MAUVE falls.",
        ),
        graph(
            "Scorers' cases",
            "cps",
            {"{{scorer}} {{state}}": rate(own("scorer_cases_total"), "scorer, state")},
            "Skipped cases mean that the worker cannot keep up: lower the sample.",
        ),
        graph(
            "Scorers' worker",
            "short",
            {"{{scorer}} waiting": own("scorer_backlog_cases"), "deaths": own("scorer_worker_deaths_total")},
        ),
    ]
