"""Each family of estimators, fitted to a problem and opened up step by step."""

from __future__ import annotations

from hornbeam.lab.problems import Problem
from hornbeam.lab.runs.adaboost import AdaBoostRun
from hornbeam.lab.runs.bags import BaggingRun, ForestRun
from hornbeam.lab.runs.base import Run
from hornbeam.lab.runs.boosting import BoostingRun
from hornbeam.lab.runs.tree import TreeRun
from hornbeam.lab.settings import Learner

__all__ = ["Run", "fit_run"]

_RUNS: dict[str, type[Run]] = {
    "tree": TreeRun,
    "bagging": BaggingRun,
    "forest": ForestRun,
    "adaboost": AdaBoostRun,
    "boosting": BoostingRun,
}


def fit_run(problem: Problem, learner: Learner) -> Run:
    return _RUNS[learner.family](problem, learner)
