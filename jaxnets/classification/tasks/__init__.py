"""What a network's outputs mean. Each task converts labels to targets, and outputs to predictions and reports."""

from jaxnets.classification.tasks.classes import Classes
from jaxnets.classification.tasks.multilabel import Multilabel
from jaxnets.classification.tasks.regression import Regression

type Task = Classes | Multilabel | Regression

TASK_BY_NAME: dict[str, type[Task]] = {task.NAME: task for task in (Classes, Multilabel, Regression)}
