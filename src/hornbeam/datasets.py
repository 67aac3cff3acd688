"""Small synthetic tables: three for the manual's examples, and four that show ensembles at work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.datasets import make_moons

from hornbeam.extras import require_extra
from hornbeam.jit import Array

__all__ = ["Sample", "campaign", "circle", "lifetimes", "moons", "noisy_curve", "orders", "xor"]


_Function = TypeVar("_Function", bound=Callable[..., Any])
_LABEL_NOISE = "label_noise : float\n    The probability, from 0 to 1, that a label is flipped."
_NOISE = "noise : float\n    The standard deviation of the normal noise that is added to `y`."
_SECTIONS = """{function.__doc__}

Parameters
----------
n_rows : int
    The number of rows.
{noise}
random_state : int or None
    The seed. None gives other rows each time.

Returns
-------
Sample

Examples
--------
>>> import hornbeam as hb
>>> X, y, truth = hb.datasets.{function.__name__}(100)
>>> y.shape
(100,)
"""


def _documented(function: _Function) -> _Function:
    noise = _LABEL_NOISE if "label_noise" in function.__annotations__ else _NOISE
    function.__doc__ = _SECTIONS.format(function=function, noise=noise)
    return function


class Sample(NamedTuple):
    """A table and its target, which unpack as `X, y, truth`.

    Attributes
    ----------
    X, y : ndarray
        The features and the target.
    truth : ndarray
        `y` before the noise. The property `flipped` tells where the two differ.
    """

    X: Array
    y: Array
    truth: Array

    @property
    def flipped(self) -> Array:
        return np.asarray(self.y != self.truth)


def flip_labels(labels: Array, n_classes: int, noise: float, rng: np.random.Generator) -> Array:
    """Class numbers, each changed with probability `noise` to any one of the others."""
    if not 0 <= noise <= 1:
        raise ValueError(f"label_noise is a probability, from 0 to 1. Got {noise!r}.")
    is_flipped = rng.random(len(labels)) < noise
    return np.asarray((labels + is_flipped * rng.integers(1, n_classes, len(labels))) % n_classes)


def _with_flips(X: Array, truth: Array, label_noise: float, rng: np.random.Generator) -> Sample:
    truth = truth.astype(np.int64)
    return Sample(X, flip_labels(truth, 2, label_noise, rng), truth)


@_documented
def circle(n_rows: int = 150, *, label_noise: float = 0.0, random_state: int | None = 0) -> Sample:
    """Points spread over a square. Class 1 is a disc at its centre, of radius 0.6."""
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-1, 1, (n_rows, 2))
    return _with_flips(X, np.sum(X**2, axis=1) < 0.6**2, label_noise, rng)


@_documented
def moons(n_rows: int = 150, *, label_noise: float = 0.0, random_state: int | None = 0) -> Sample:
    """Two interlocking half circles."""
    rng = np.random.default_rng(random_state)
    X, truth = make_moons(n_rows, noise=0.12, random_state=int(rng.integers(2**31)))
    return _with_flips(X, truth, label_noise, rng)


@_documented
def xor(n_rows: int = 150, *, label_noise: float = 0.0, random_state: int | None = 0) -> Sample:
    """Points spread over a square. Class 1 is the two quarters where the signs differ."""
    rng = np.random.default_rng(random_state)
    X = rng.uniform(-1, 1, (n_rows, 2))
    return _with_flips(X, X[:, 0] * X[:, 1] < 0, label_noise, rng)


@_documented
def noisy_curve(n_rows: int = 40, *, noise: float = 0.3, random_state: int | None = 0) -> Sample:
    """One period of a sine, with noise: a regression of one feature."""
    rng = np.random.default_rng(random_state)
    X = rng.uniform(0, 1, (n_rows, 1))
    truth = np.sin(2 * np.pi * X[:, 0])
    return Sample(X, truth + rng.normal(0, noise, n_rows), truth)


def orders(n_rows: int = 1000, *, random_state: int | None = 0) -> Any:
    """A pandas frame of invented parcels, and the `days` that each took to arrive.

    It has numbers, text, dates and missing values, and is the table of the manual's examples.

    Parameters
    ----------
    n_rows, random_state : int
        As for `circle`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.datasets.orders(100).shape
    (100, 8)
    """
    require_extra("frames", "datasets.orders", "pandas")
    import pandas as pd

    rng = np.random.default_rng(random_state)
    customer, carrier = rng.integers(60, size=n_rows), rng.integers(3, size=n_rows)
    weight, distance = rng.lognormal(0.5, 0.8, n_rows), rng.uniform(10, 900, n_rows)
    hours = np.sort(rng.integers(365 * 24, size=n_rows))
    placed = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    city = customer % 5
    usual = 1 + distance / np.array([450, 300, 180])[carrier] + 0.3 * city
    usual += 1.5 * (placed.day_of_week >= 4) + (weight > 5)
    return pd.DataFrame(
        {
            "order_id": np.arange(n_rows) + 10_001,
            "customer": [f"C{number:02}" for number in customer],
            "city": np.array(["Lyon", "Graz", "Turin", "Porto", "Tromsø"])[city],
            "carrier": np.array(["air", "road", "rail"])[carrier],
            "weight": np.where(rng.random(n_rows) < 0.05, np.nan, weight.round(1)),
            "distance": distance.round(),
            "placed": placed,
            "days": np.round(usual * rng.lognormal(0, 0.12, n_rows), 1),
        }
    )


def lifetimes(n_rows: int = 1000, *, random_state: int | None = 0) -> tuple[Any, Any]:
    """Two pandas frames: invented subscribers, and whether each `left` and after how many `months`.

    A subscriber who has not left is censored at the months for which they have been watched.

    Parameters
    ----------
    n_rows, random_state : int
        As for `circle`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = hb.datasets.lifetimes(100)
    >>> list(y)
    ['left', 'months']
    """
    X, rng = _customers(n_rows, random_state, "lifetimes")
    log_hazard = 0.9 * (X["plan"] == "monthly") - 0.03 * X["age"] + 0.6 * (X["spend"] > 60)
    lasts, watched = (
        14 * rng.weibull(1.3, n_rows) / np.exp(log_hazard / 1.3),
        rng.uniform(1, 48, n_rows),
    )
    y = X[[]].assign(left=lasts <= watched, months=np.ceil(np.minimum(lasts, watched)))
    return X, y


def campaign(
    n_rows: int = 5000, *, random_state: int | None = 0
) -> tuple[Any, Array, Array, Array]:
    """A pandas frame of invented customers, their sales, who got a coupon, and its true effect.

    Those who spent more were likelier to get one, so the arms' mean sales overstate the effect.

    Parameters
    ----------
    n_rows, random_state : int
        As for `circle`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, sales, coupon, effect = hb.datasets.campaign(100)
    >>> coupon.dtype
    dtype('bool')
    """
    X, rng = _customers(n_rows, random_state, "campaign")
    spend = X["spend"].fillna(45).to_numpy()
    coupon = rng.random(n_rows) < np.clip(spend / 120, 0.15, 0.85)
    effect = np.asarray(np.clip(50 - X["age"], 0, 20) / 2 + 4 * (X["plan"] == "monthly") - 2)
    return X, np.round(0.8 * spend + coupon * effect + rng.normal(0, 8, n_rows), 2), coupon, effect


def _customers(n_rows: int, seed: int | None, caller: str) -> tuple[Any, np.random.Generator]:
    require_extra("frames", f"datasets.{caller}", "pandas")
    import pandas as pd

    rng = np.random.default_rng(seed)
    spend = rng.lognormal(3.8, 0.4, n_rows).round(2)
    columns = {
        "age": rng.integers(18, 75, n_rows),
        "plan": rng.choice(["monthly", "yearly"], n_rows),
        "region": rng.choice(["north", "south", "east", "west"], n_rows),
        "spend": np.where(rng.random(n_rows) < 0.05, np.nan, spend),
    }
    return pd.DataFrame(columns), rng
