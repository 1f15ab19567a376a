from deploy.grafana.builders import Panel, graph, own


def panels() -> list[Panel]:
    about = "Only versions that have references of their own."
    highest_psi = f"max by (version) ({own('version_psi')})"
    traffic = f"rate({own('version_predictions_total')}[$__rate_interval])"
    headline = own("version_performance", 'metric=~"roc_auc|accuracy|mae|ndcg|chrf|f1_micro|pinball"')
    return [
        graph("Predictions a second by version", "none", {"{{version}}": traffic}, about),
        graph("Highest PSI by version", "none", {"{{version}}": highest_psi}, about),
        graph("Performance by version", "none", {"{{version}} {{metric}}": headline}, about),
    ]
