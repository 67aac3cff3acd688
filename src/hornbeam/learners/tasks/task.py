"""What every kind of target provides. The defaults suit one number for each row."""

from __future__ import annotations

import typing
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from hornbeam.core.model import Link, Model, RegressionLink
from hornbeam.data import targets
from hornbeam.inference.links import inverse_link
from hornbeam.jit import Array
from hornbeam.learners.outcomes import Outcomes


@dataclass(frozen=True, eq=False)
class Task:
    """A kind of target, with what a fit has found out about it, such as its classes.

    A model's *raw* outputs are sums or means of leaves. Its link turns them into a *response*, such
    as probabilities or a mean, and `predictions` gives what `predict` returns.
    """

    metric: ClassVar[str]
    """What `score` measures."""
    predicts_response: ClassVar[bool] = False
    """Whether `y` is fitted as it is, and `predictions` is the response or its likeliest class.
    Diagnostics that compare predictions with `y` assume this, so they refuse any other task."""
    response_method: ClassVar[str | None] = None
    """For any other task: the estimator's method that gives the response, if one does. Exports then
    give that too, and diagnostics that need no `y` describe it."""

    def read(
        self, y: Any, n_rows: int, weights: Array | None, groups: Any = None, suffix: str = ""
    ) -> tuple[Self, Outcomes]:
        """Check the user's target. Return the task with what `y` has shown, and `y` as numbers.

        `suffix` ends the names of arguments in errors: it is "_val" for a validation set.
        """
        return self, Outcomes(read_numeric_target(y, n_rows, weights, f"y{suffix}"), weights)

    def read_offset(self, offset: Any, n_rows: int, n_outputs: int, name: str) -> Array | None:
        return targets.read_offset(offset, n_rows, n_outputs, name)

    def sample_weights(self, outcomes: Outcomes) -> Array | None:
        """The weights that the user gave to these rows, without any that the task added."""
        return outcomes.weights

    @property
    def has_two_classes(self) -> bool:
        """Whether it has one target, of two classes."""
        return False

    @property
    def n_targets(self) -> int:
        """How many columns `y` has."""
        return 1

    @property
    def n_boosted_outputs(self) -> int:
        """How many raw outputs a booster has."""
        return self.n_targets

    def response(self, raw: Array, link: Link) -> Array:
        """Predicted values or probabilities, as rows × outputs."""
        return inverse_link(raw, link)

    def predictions(self, raw: Array, link: Link) -> Array:
        return squeezed(inverse_link(raw, link))

    def score(self, y: Any, predictions: Array, sample_weight: Any) -> float:
        """The `metric` of `predictions`, given the user's `y`. Higher is better."""
        raise NotImplementedError

    def require_response(self, use: str, is_compared_with_y: bool = True) -> None:
        if not (self.predicts_response or (self.response_method and not is_compared_with_y)):
            raise ValueError(f"{use} cannot decode the outputs of the task {type(self).__name__}.")

    def saved(self) -> dict[str, Any]:
        """What a model file must hold for `restore`."""
        return {}

    @classmethod
    def restore(cls, saved: dict[str, Any], model: Model) -> Self:
        """Raise a ValueError if what was saved does not suit the model."""
        require_regression_link(model)
        return cls()


def read_numeric_target(y: Any, n_rows: int, weights: Array | None, name: str) -> Array:
    return targets.read_numbers(y, n_rows, name, None if weights is None else weights > 0)


def require_regression_link(model: Model) -> None:
    if model.link not in typing.get_args(RegressionLink):
        raise ValueError("its trees are a classifier's")


def squeezed(outputs: Array) -> Array:
    """Without the last axis if there is only one output."""
    return outputs[..., 0] if outputs.shape[-1] == 1 else outputs
