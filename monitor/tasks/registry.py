"""Every kind of model. A new task is one more entry here."""

from typing import Any

from monitor.tasks.binary import BinaryTask
from monitor.tasks.forecast import ForecastTask
from monitor.tasks.interface import Task
from monitor.tasks.multiclass import MulticlassTask
from monitor.tasks.multilabel import MultilabelTask
from monitor.tasks.ranking import RankingTask
from monitor.tasks.regression import RegressionTask
from monitor.tasks.text.task import TextTask

TASKS: dict[str, type[Task[Any]]] = {}


def register(task: type[Task[Any]]) -> None:
    """Call it before `monitor.config` is imported, which builds a model's keys from these."""
    TASKS[task.name] = task


register(BinaryTask)
register(MulticlassTask)
register(RegressionTask)
register(RankingTask)
register(TextTask)
register(MultilabelTask)
register(ForecastTask)
