from deploy.grafana.builders import Panel


def panels() -> list[Panel]:
    return []
