from deploy.grafana.builders import Panel, graph, own, rate


def panels() -> list[Panel]:
    lines = {
        "sent, {{reason}}": rate(own("review_cases_total"), "reason"),
        "outcomes set aside": rate(own("review_set_aside_total")),
        "labelled on the page": rate(own("review_answered_total")),
        "dropped unanswered": rate(own("review_dropped_total")),
    }
    waiting = {"waiting": own("review_waiting_cases")}
    return [
        graph("Review queue", "cps", lines, "Only answers to the random cases feed the figures."),
        graph("Cases to label", "short", waiting, "If this only grows, lower review.random_share."),
    ]
