"""A boosted regressor's losses by name: the targets that each takes, and its objective."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from hornbeam.core import peers
from hornbeam.data import targets
from hornbeam.data.errors import listing, refuse_rows
from hornbeam.ensembles import objectives
from hornbeam.ensembles.custom_loss import Custom
from hornbeam.ensembles.deviances import Tweedie
from hornbeam.estimators import parameters as p
from hornbeam.jit import Array

NAMES = ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie")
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


def variance_power(loss: Any, power: float) -> float | None:
    """None unless the loss has a log link."""
    powers = {"poisson": 1.0, "gamma": 2.0, "tweedie": float(power)}
    return None if callable(loss) else powers.get(loss)


def objective(loss: Any, alpha: Any, power: float) -> Callable[..., objectives.Objective]:
    if loss == "quantile":
        return partial(objectives.Pinball, shares=np.array(alpha, np.float64, ndmin=1).tolist())
    if np.ndim(alpha):
        raise ValueError(f"alpha lists quantiles, but loss is {loss!r}. Set loss='quantile'.")
    if callable(loss):
        return partial(Custom, function=loss, link="identity")
    if (own := variance_power(loss, power)) is not None:
        return partial(Tweedie, power=own)
    if loss == "huber":
        return partial(objectives.Huber, alpha=alpha)
    return objectives.Squared if loss == "squared_error" else objectives.Absolute


def read_amounts(
    loss: Any, power: float, y: Any, n_rows: int, weights: Array | None, subject: str
) -> Array:
    """A value a row, or rows × outputs. Only rows that have weight must be in the loss's domain."""
    counted = np.ones(n_rows, bool) if weights is None else weights > 0
    outputs = targets.split_outputs(y)
    if len(outputs) > 1:
        if loss != "squared_error":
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
    if (own := variance_power(loss, power)) == 2:
        remedy = "The gamma loss takes amounts above 0. For zeros, use loss='tweedie', power < 2."
        refuse_rows(counted & (amounts <= 0), subject, "is 0 or less", remedy)
    elif own is not None:
        remedy = f"loss={loss!r} takes amounts from 0 up."
        refuse_rows(counted & (amounts < 0), subject, "is negative", remedy)
        if subject == "y" and not peers.anywhere(amounts[counted].any()):
            raise ValueError(f"y is 0 in every row, but loss={loss!r} needs a positive sum.")
    return amounts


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
