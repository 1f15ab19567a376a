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
        graph(
            "Judges' budgets",
            "percentunit",
            {
                "{{scorer}} {{resource}}": own("scorer_budget_used_ratio"),
                "{{scorer}} spent": own("scorer_budget_spent"),
            },
            "The share used since midnight UTC. Once a budget is spent, cases count as over_budget.",
        ),
        graph(
            "Judges' agreement with people",
            "none",
            {"{{scorer}}": own("scorer_kappa")},
            "Cohen's kappa, over all cases with both a grade and a label: 0 is chance, and 1 is perfect.",
        ),
    ]
