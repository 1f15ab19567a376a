from deploy.grafana.builders import Panel, graph, own

_SEGMENT = "{{segment_column}}={{segment}}"


def panels() -> list[Panel]:
    worst = f"{own('segment_mean_loss')} and {own('segment_worst')}"
    highest_psi = f"max by (segment_column, segment) ({own('segment_psi')})"
    return [
        graph("Mean loss by segment", "none", {_SEGMENT: own("segment_mean_loss")}),
        graph("Worst segment of each column", "none", {_SEGMENT: worst}, "Its error rate, or mean loss."),
        graph(
            "Gaps between segments",
            "percentunit",
            {"{{segment_column}} {{metric}}": own("segment_gap")},
            "The highest rate among a column's segments less the lowest.",
        ),
        graph("Highest PSI by segment", "none", {_SEGMENT: highest_psi}),
    ]
