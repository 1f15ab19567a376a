from deploy.grafana.builders import Panel, graph, own


def panels() -> list[Panel]:
    return [
        graph(
            "Relations between features",
            "none",
            {"distance": own("multivariate_distance")},
            "How far the most changed correlation is from normal. Above 1 is outside its band.",
        )
    ]
