"""The loss that the guide for contributors adds, and a way to give it its name."""

from hornbeam.estimators import parameters
from hornbeam.estimators.boosting import GradientBoostingRegressor
from hornbeam.jit import inline
from hornbeam.jit.simd import where
from hornbeam.learners.objectives import FOR_REGRESSION
from hornbeam.learners.objectives.families import ResidualLoss
from hornbeam.trees.histogram.gradients import on_errors


@inline
def expectile(error, share):
    weight = where(error > 0.0, 1.0 - share, error * 0.0 + share)
    return 0.5 * weight * error * error, weight * error, weight


class Expectile(ResidualLoss):
    name, rule, parameter_name = "expectile", on_errors(expectile, __name__), "alpha"


def with_expectile(monkeypatch, **settings):
    """As if the package had imported it."""
    monkeypatch.setitem(FOR_REGRESSION, Expectile.name, Expectile)
    monkeypatch.setitem(
        GradientBoostingRegressor._choices, "loss", (parameters.named(*FOR_REGRESSION),)
    )
    return GradientBoostingRegressor(loss="expectile", alpha=0.8, **settings)
