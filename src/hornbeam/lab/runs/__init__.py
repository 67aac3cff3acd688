"""Each kind of learner, fitted to a problem and shown step by step."""

from hornbeam.lab.runs.adaboost import AdaBoostRun
from hornbeam.lab.runs.bags import BaggingRun, ForestRun
from hornbeam.lab.runs.boosting import BoostingRun
from hornbeam.lab.runs.tree import TreeRun

RUNS = {
    "tree": TreeRun,
    "bagging": BaggingRun,
    "forest": ForestRun,
    "adaboost": AdaBoostRun,
    "boosting": BoostingRun,
}
