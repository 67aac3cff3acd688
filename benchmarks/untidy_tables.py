"""Synthetic tables, each with one awkward trait that real tables have."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

_NEW_ROWS = 3000
TARGETS: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "number": lambda rng, truth: truth + rng.normal(size=len(truth)),
    "class": lambda rng, truth: (truth + rng.logistic(size=len(truth)) > 0) * 1,
    "grade": lambda rng, truth: np.digitize(truth + rng.logistic(size=len(truth)), [-1, 1]),
    "count": lambda rng, truth: rng.poisson(np.exp(truth / 2)) * 1.0,
    "cost": lambda rng, truth: rng.gamma(rng.poisson(0.3 * np.exp(truth / 2)), 1000),
    "size": lambda rng, truth: rng.gamma(2, np.exp(truth / 2)),
}
"""From each row's true score to a noisy target."""


@dataclass(frozen=True)
class Case:
    X: pd.DataFrame
    y: np.ndarray
    X_new: pd.DataFrame
    y_new: np.ndarray
    sample_weight: np.ndarray | None = None
    relations: dict[str, Any] = field(default_factory=dict)
    """`groups` or `time`, for the estimators that take them."""


Draw = Callable[[np.ndarray], np.ndarray]


def _columns(rng: np.random.Generator, n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=list("abcdef"))
    return X, (X["a"] + np.sin(2 * X["b"]) + X["c"] * X["d"] / 2).to_numpy()


def _split(X: pd.DataFrame, y: np.ndarray, n_rows: int, **relations: np.ndarray) -> Case:
    kept = {name: values[:n_rows] for name, values in relations.items()}
    return Case(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], relations=kept)


def _repeated(case: Case, rows: np.ndarray) -> Case:
    return replace(case, X=case.X.iloc[rows].reset_index(drop=True), y=case.y[rows])


def plain(rng: np.random.Generator, draw: Draw, n_rows: int = 1200) -> Case:
    X, truth = _columns(rng, n_rows + _NEW_ROWS)
    return _split(X, draw(truth), n_rows)


def appended(rng: np.random.Generator, draw: Draw) -> Case:
    """The same 600 rows, appended three times."""
    return _repeated(plain(rng, draw, 600), np.tile(np.arange(600), 3))


def joined(rng: np.random.Generator, draw: Draw) -> Case:
    """Each row one to five times, shuffled, and then numbered."""
    rows = rng.permutation(np.arange(600).repeat(rng.integers(1, 6, 600)))
    case = _repeated(plain(rng, draw, 600), rows)
    numbers = rng.integers(0, len(rows), _NEW_ROWS)
    return replace(
        case, X=case.X.assign(row=range(len(rows))), X_new=case.X_new.assign(row=numbers)
    )


def copied_categories(rng: np.random.Generator, draw: Draw) -> Case:
    """The same 1,000 rows twice, with high-cardinality categorical columns."""
    codes = rng.integers(0, [300, 100, 40, 5], (1000 + _NEW_ROWS, 4))
    truth = 0.5 * rng.normal(size=100)[codes[:, 1]] + codes[:, 3] / 2 - 1
    X = pd.DataFrame(
        {
            name: [f"{name}-{code}" for code in part]
            for name, part in zip("pqrs", codes.T, strict=True)
        }
    )
    return _repeated(_split(X, draw(truth), 1000), np.tile(np.arange(1000), 2))


def coarse(rng: np.random.Generator, draw: Draw) -> Case:
    """Only sixty distinct rows, with unrelated means, so only equal rows say anything of each."""
    X = pd.DataFrame(rng.integers(0, [5, 4, 3], (1200 + _NEW_ROWS, 3)), columns=list("abc"))
    return _split(X, draw(1.5 * rng.normal(size=(5, 4, 3))[X["a"], X["b"], X["c"]]), 1200)


def weighted(rng: np.random.Generator, draw: Draw) -> Case:
    """Survey weights in the hundreds, which have nothing to do with the target."""
    return replace(plain(rng, draw), sample_weight=rng.integers(100, 900, 1200) * 1.0)


def grouped(rng: np.random.Generator, draw: Draw) -> Case:
    """Ten rows per customer, which share most of their columns and much of their noise."""
    X, truth = _columns(rng, 200 + _NEW_ROWS)
    groups = np.append(np.arange(200).repeat(10), 200 + np.arange(_NEW_ROWS))
    truth, visit = truth + rng.normal(size=len(truth)), rng.normal(size=len(groups))
    X = X.iloc[groups].reset_index(drop=True).assign(visit=visit)
    return _split(X, draw(truth[groups] + visit / 2), 2000, groups=groups)


def _days(n_days: int, n_each: int) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.arange(n_days).repeat(n_each)
    return numbers, np.datetime64("2021-01-01", "s") + numbers * np.timedelta64(1, "D")


def dated(rng: np.random.Generator, draw: Draw) -> Case:
    """Eight rows per day, which share its weather and much of the noise."""
    days, dates = _days(600, 8)
    X, truth = _columns(rng, len(days))
    X = X.assign(day=dates, weather=rng.normal(size=600)[days])
    return _split(X, draw(truth + rng.normal(size=600)[days]), 300 * 8, time=dates)


def trending(rng: np.random.Generator, draw: Draw) -> Case:
    """Two years of growth with busy weekends, and then January and February."""
    days, dates = _days(790, 3)
    X, truth = _columns(rng, len(days))
    truth = truth / 2 + 5 * days / 730 - 3.5 + 1.5 * (pd.DatetimeIndex(dates).day_of_week > 4)
    return _split(X.assign(day=dates), draw(truth), 730 * 3, time=dates)


def seasonal(rng: np.random.Generator, draw: Draw) -> Case:
    """Three years of growth and seasons, and then half a year."""
    days, dates = _days(1275, 2)
    X, truth = _columns(rng, len(days))
    truth = truth / 2 + days / 365 - 2.5 + 1.5 * np.sin(2 * np.pi * days / 365.25)
    return _split(X.assign(day=dates), draw(truth), 1095 * 2, time=dates)


def tailed(rng: np.random.Generator, draw: Draw) -> Case:
    """One column matters only in its top 1.5%, and another only at one of its hundred values."""
    X, truth = _columns(rng, 4000 + _NEW_ROWS)
    X["f"] = rng.integers(0, 100, len(X))
    return _split(X, draw(truth / 2 - 1 + 7 * ((X["e"] > 2.17) | (X["f"] == 41)).to_numpy()), 4000)


def tiny(rng: np.random.Generator, draw: Draw) -> Case:
    return plain(rng, draw, 40)


def noise(rng: np.random.Generator, draw: Draw) -> Case:
    """Thirty rows, whose columns are unrelated to the target."""
    X, truth = _columns(rng, 30 + _NEW_ROWS)
    return _split(X, draw(truth * 0), 30)


def rare(rng: np.random.Generator, draw: Draw) -> Case:
    """Three events in 3,000 rows, whose columns are unrelated to the target."""
    X, truth = _columns(rng, 3000 + 10 * _NEW_ROWS)
    y = draw(truth * 0 + 4)
    return _split(
        X, np.where(np.arange(len(y)) % 1000 == 7, np.maximum(y, 1), 0).astype(y.dtype), 3000
    )


def wild(rng: np.random.Generator, draw: Draw) -> Case:
    """One target was typed as 999999."""
    case = plain(rng, draw)
    return replace(case, y=np.where(np.arange(len(case.y)) == 11, 999_999, case.y))


def balanced(rng: np.random.Generator, draw: Draw) -> Case:
    """A full factorial design, in which no single split gains anything."""
    X = pd.DataFrame(itertools.product([-1.0, 1.0], repeat=11), columns=list("abcdefghijk"))
    truth = (3 * X["a"] * X["b"]).to_numpy()
    y = np.where(truth > 0, *np.sort(draw(np.array([-30.0, 6.0])))[::-1])
    return Case(X, y, X, y)


TRAITS = {
    make.__name__.replace("_", " "): make
    for make in (
        *(plain, appended, joined, copied_categories, coarse, weighted, grouped, dated),
        *(trending, seasonal, tailed, tiny, noise, rare, wild, balanced),
    )
}
_TARGETS_OF = {
    "rare": ("class", "count", "cost"),
    "wild": ("number", "count", "cost", "size"),
    "balanced": ("number", "class"),
}


def suits(trait: str, target: str) -> bool:
    return target in _TARGETS_OF.get(trait, TARGETS)


def make_case(trait: str, target: str, seed: int) -> Case:
    rng = np.random.default_rng(seed)
    return TRAITS[trait](rng, lambda truth: TARGETS[target](rng, truth))
