"""What the commands do differently for each task. `task` has the interface.

These modules import scikit-learn and the diagnostics only inside the methods that fit and score, so
that `predict` starts quickly.
"""

from __future__ import annotations

from typing import Any

from hornbeam.cli import options
from hornbeam.cli.tasks.anomaly import AnomalyTask
from hornbeam.cli.tasks.supervised import RankingTask, SupervisedTask
from hornbeam.cli.tasks.survival import SurvivalTask
from hornbeam.cli.tasks.task import CommandTask
from hornbeam.cli.tasks.treatment import TreatmentTask

_SUPERVISED = SupervisedTask()
_OTHERS = {
    task.name: task for task in (RankingTask(), SurvivalTask(), TreatmentTask(), AnomalyTask())
}


def task_to_fit(inputs: options.Inputs) -> CommandTask:
    """The one that --task names, or that another option implies."""
    implied = "survival" if inputs.event else "treatment" if inputs.treatment else ""
    return _refuse_other_options(_OTHERS.get(inputs.task or implied, _SUPERVISED))


def task_of(estimator: Any) -> CommandTask:
    """That of a fitted model."""
    name = type(estimator.fitted_.task).__name__.lower()
    return _refuse_other_options(_OTHERS.get(name, _SUPERVISED))


def _refuse_other_options(task: CommandTask) -> CommandTask:
    """Of those that the running command was given."""
    for option in options.given():
        takers = [other for other in (_SUPERVISED, *_OTHERS.values()) if option in other.takes]
        if takers and task not in takers:
            use = f" It is for {takers[0].title}." * (len(takers) == 1)
            raise ValueError(f"{option} does not apply to {task.title}.{use}")
    return task
