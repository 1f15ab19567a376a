from deploy.grafana.builders import Panel, graph, own

_PAIR = "{{challenger}} against {{champion}}"


def panels() -> list[Panel]:
    estimates = own("comparison_difference", 'bound="estimate"')
    return [
        graph(
            "Challenger's loss less the champion's",
            "none",
            {_PAIR + " {{bound}}": own("comparison_loss_difference")},
            "The bounds hold however often you look. Below zero, the challenger is better.",
        ),
        graph(
            "Verdict on the challenger",
            "none",
            {_PAIR: own("comparison_verdict")},
            "1 is better, -1 worse and 0 undecided.",
        ),
        graph("Challenger's metrics less the champion's", "none", {"{{challenger}} {{metric}}": estimates}),
        graph("Challenger's labels compared", "short", {_PAIR + " ({{design}})": own("comparison_labelled")}),
    ]
