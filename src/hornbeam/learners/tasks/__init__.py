"""Kinds of target. A task reads `y`, decodes a model's outputs and names its metric.

`task` has the interface, and each of the other files has one task. A task that only one estimator
uses may sit in that estimator's file.
"""

from hornbeam.learners.tasks.anomaly import Anomaly
from hornbeam.learners.tasks.classification import Classification
from hornbeam.learners.tasks.ranking import Ranking
from hornbeam.learners.tasks.regression import Regression
from hornbeam.learners.tasks.survival import Survival
from hornbeam.learners.tasks.task import Task
from hornbeam.learners.tasks.treatment import Treatment

__all__ = ["Anomaly", "Classification", "Ranking", "Regression", "Survival", "Task", "Treatment"]
