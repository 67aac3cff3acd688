"""The pinball loss, which predicts quantiles."""

from __future__ import annotations

from typing import Any

from hornbeam.jit import inline
from hornbeam.jit.simd import where
from hornbeam.jit.team import Team
from hornbeam.learners.objectives.absolute import Absolute
from hornbeam.learners.outcomes import Outcomes
from hornbeam.trees.histogram.gradients import on_errors


@inline
def pinball(error: Any, fraction: float) -> Any:
    zero = error * 0.0
    gradient = where(error > 0.0, 1.0 - fraction, where(error < 0.0, -fraction, zero))
    return gradient * error, gradient, zero


class Pinball(Absolute):
    """An output for each quantile. They are fitted apart, and sorted when predicted."""

    name, rule, parameter_name = "quantile", on_errors(pinball, __name__), "alpha"

    def __init__(self, team: Team, outcomes: Outcomes, n_outputs: int, parameter: Any) -> None:
        super().__init__(team, outcomes, n_outputs, parameter)
        self.quantiles = self.rows.parameters.tolist()
        self.link = "sorted" if n_outputs > 1 else "identity"
