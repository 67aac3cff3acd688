"""The boosters' losses. Importing one here makes its name a value of `loss`."""

# ruff: noqa: F401
from typing import Any

from hornbeam.learners.objectives import families as kinds
from hornbeam.learners.objectives.absolute import Absolute
from hornbeam.learners.objectives.deviances import Gamma, Poisson, Tweedie
from hornbeam.learners.objectives.exponential import Exponential
from hornbeam.learners.objectives.huber import Huber
from hornbeam.learners.objectives.logistic import Logistic
from hornbeam.learners.objectives.pinball import Pinball
from hornbeam.learners.objectives.squared import Squared


def _by_name(kind: type) -> dict[str, Any]:
    found: list[Any] = [own for own in globals().values() if isinstance(own, type)]
    return {own.name: own for own in found if issubclass(own, kind)}


FOR_REGRESSION: dict[str, type[kinds.RegressionLoss]] = _by_name(kinds.RegressionLoss)
FOR_CLASSIFICATION: dict[str, type[kinds.MarginLoss]] = _by_name(kinds.MarginLoss)
