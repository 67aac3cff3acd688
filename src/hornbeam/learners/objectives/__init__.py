"""The boosters' losses. Importing one here makes its name a value of `loss`.

- *Loss*: a formula and its parameter. *Objective*: a loss on one set of rows, with their raw
  predictions and derivatives.
- *Rule*: the formula for one row, compiled into kernels: see `trees.histogram.gradients`.
- *Unit*: a scale of the targets that the kernels divide by, so that float32 does not overflow.
- *Line search*: finding each leaf's best value exactly, in place of one Newton step.

Start at `objective` and `families`, the base classes. `line_search`, `leaf_rows` and `quantiles`
find leaf values, and `lambdas` has the kernels of `ranking`. Every other file has a loss.
"""

# ruff: noqa: F401
from collections.abc import Mapping
from typing import Any

from hornbeam.learners.objectives import families
from hornbeam.learners.objectives.absolute import Absolute
from hornbeam.learners.objectives.custom import Custom
from hornbeam.learners.objectives.deviances import Gamma, Poisson, Tweedie
from hornbeam.learners.objectives.exponential import Exponential
from hornbeam.learners.objectives.huber import Huber
from hornbeam.learners.objectives.logistic import Logistic
from hornbeam.learners.objectives.objective import Loss
from hornbeam.learners.objectives.pinball import Pinball
from hornbeam.learners.objectives.squared import Squared


def _by_name(kind: type) -> dict[str, Any]:
    found: list[Any] = [item for item in globals().values() if isinstance(item, type)]
    return {item.name: item for item in found if issubclass(item, kind)}


FOR_REGRESSION: dict[str, type[families.RegressionLoss]] = _by_name(families.RegressionLoss)
FOR_CLASSIFICATION: dict[str, type[families.MarginLoss]] = _by_name(families.MarginLoss)


def regression_objective(loss: Any) -> type[families.RegressionLoss]:
    """For a loss that has no name here, such as a function, the class that knows nothing of it."""
    default = families.RegressionLoss
    return FOR_REGRESSION.get(loss, default) if isinstance(loss, str) else default


def regression_loss(loss: Any, parameters: Mapping[str, Any]) -> Loss:
    """`loss` is a name or a function, and `parameters` are the estimator's."""
    return Loss(Custom, loss) if callable(loss) else FOR_REGRESSION[loss].loss(parameters)


def classification_loss(loss: Any, n_outputs: int, parameters: Mapping[str, Any]) -> Loss:
    if callable(loss):
        return Loss(Custom, loss)
    binary = FOR_CLASSIFICATION[loss]
    if (objective := binary if n_outputs == 1 else binary.for_more_classes) is None:
        raise ValueError(
            f"loss={loss!r} takes two classes, but y has {n_outputs}. Use loss='log_loss'."
        )
    return objective.loss(parameters)
