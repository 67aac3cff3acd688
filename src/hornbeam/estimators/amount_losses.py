"""A boosted regressor's targets, offsets and quantiles, as its loss takes them."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from hornbeam.data import targets
from hornbeam.data.errors import listing
from hornbeam.estimators import parameters as p
from hornbeam.jit import Array
from hornbeam.learners.objectives import FOR_REGRESSION
from hornbeam.learners.objectives.families import RegressionLoss

RISING_SHARES = p.Choice(
    "a list of them in rising order",
    lambda value: (
        p.LIST.accepts(value)
        and getattr(value, "ndim", 1) == 1
        and len(value) > 0
        and all(map(p.PROPER_SHARE.accepts, value))
        and all(low < high for low, high in pairwise(value))
    ),
)


def named_loss(estimator: Any) -> type[RegressionLoss]:
    """For a loss that has no name here, the class that knows nothing of it."""
    loss = getattr(estimator, "loss", None)
    return FOR_REGRESSION.get(loss, RegressionLoss) if isinstance(loss, str) else RegressionLoss


def read_amounts(settings: Any, y: Any, n_rows: int, weights: Array | None, subject: str) -> Array:
    """A value a row, or rows × outputs. Only rows that have weight must be in the loss's domain."""
    counted = np.ones(n_rows, bool) if weights is None else weights > 0
    outputs, loss = targets.split_outputs(y), named_loss(settings)
    if len(outputs) > 1:
        if not loss.takes_several_targets:
            raise ValueError(
                f"{subject} has {len(outputs)} columns, and only loss='squared_error' takes "
                "several. Fit a model to each."
            )
        return np.column_stack(
            [
                targets.read_numbers(own, n_rows, f"Column {at} of {subject}", counted)
                for at, own in enumerate(outputs)
            ]
        )
    amounts = targets.read_numbers(y, n_rows, subject, counted)
    loss.check_targets(settings, amounts, counted, subject)
    return amounts


def require_quantiles(estimator: Any) -> bool:
    if estimator.loss != "quantile":
        raise AttributeError("predict_quantiles needs loss='quantile', with the shares in alpha.")
    return True


def for_each_quantile(offset: Any, n_rows: int, n_quantiles: int, subject: str) -> Any:
    """A row has one target, and so one offset for all its quantiles."""
    if offset is None or n_quantiles == 1:
        return offset
    return np.tile(targets.read_numbers(offset, n_rows, subject)[:, None], n_quantiles)


def places_among(fitted: Array | None, wanted: Any) -> Array:
    if fitted is None:
        raise ValueError("The model was not fitted with loss='quantile'. Fit it again.")
    if wanted is None:
        return np.arange(len(fitted))
    shares = np.array(wanted, np.float64).ravel()
    places = np.abs(shares[:, None] - fitted).argmin(axis=1)
    absent = shares[~np.isclose(fitted[places], shares, rtol=1e-6, atol=0)]
    if len(absent):
        raise ValueError(
            f"The model predicts the quantiles {listing(fitted.tolist())}, and not "
            f"{listing(absent.tolist())}. Fit it with all that you need in alpha."
        )
    return places
