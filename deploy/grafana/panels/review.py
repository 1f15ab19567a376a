from deploy.grafana.builders import Panel, graph, own, rate


def panels() -> list[Panel]:
    lines = {
        "sent, {{reason}}": rate(own("review_cases_total"), "reason"),
        "outcomes set aside": rate(own("review_set_aside_total")),
    }
    return [graph("Review queue", "cps", lines, "Only answers to the random cases feed the figures.")]
