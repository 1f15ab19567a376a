from monitor.analyses.base import Analysis
from monitor.engine.model import ModelMonitor
from monitor.state.store import Space


def create(model: ModelMonitor, space: Space) -> Analysis | None:
    return None
