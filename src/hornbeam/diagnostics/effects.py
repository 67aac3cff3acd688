"""Judge predicted treatment effects, which no single row can confirm.

A row's *doubly robust score* is a noisy estimate of its effect. The mean score of any rows that are
chosen by their columns estimates their mean effect, even if the treatment was not random.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.results import Result
from hornbeam.diagnostics.arguments import documented
from hornbeam.diagnostics.inputs import require_kind
from hornbeam.diagnostics.overlap import Seen, is_training_table, record_hashes, recorded_rows
from hornbeam.diagnostics.rows import ModelRows, named_columns, read_rows
from hornbeam.diagnostics.statistics import bin_numbers
from hornbeam.estimators.causal import CausalForest
from hornbeam.jit import Array
from hornbeam.learners.causal.centring import Centred
from hornbeam.learners.causal.estimates import AverageEffect, doubly_robust_scores, ratio_of_means
from hornbeam.learners.dataset import read_dataset

_OUT_OF_BAG_ERROR = 2**0.5
"""Out of bag, a row's noise enters twice: in its own score, and in other rows' predictions."""


@dataclass(frozen=True)
class QiniCurve(Result):
    """What is gained by treating the rows in the order of their predicted effects.

    Attributes
    ----------
    fraction, gain : ndarray
        The fraction of the rows that is treated, from 0 to 1, and the rise in the mean outcome of
        all rows. Rows with equal predictions are treated together.
    random_gain : ndarray
        The gain from treating as many rows at random. These three are the columns of `to_frame`.
    coefficient, standard_error : float
        The Qini coefficient, which is the area between `gain` and `random_gain`, in the outcome's
        units. It is 0 for a random order.
    is_out_of_bag : bool
        Whether the rows were the training table, so that `oob_prediction_` gave their order.
    """

    fraction: Array
    gain: Array
    random_gain: Array
    coefficient: float
    standard_error: float
    is_out_of_bag: bool

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("fraction", "gain", "random_gain")}


class EffectGroup(NamedTuple):
    fraction: float
    predicted: float
    observed: AverageEffect


@dataclass(frozen=True)
class JudgedEffects:
    """Its arrays have an entry for each of the `rows`, in an order of their own."""

    rows: ModelRows
    outcomes: Array
    predicted: Array
    centred: Centred
    is_out_of_bag: bool
    seen: Seen | None
    """The training rows among them, unless those are predicted out of bag."""

    @cached_property
    def scores(self) -> Array:
        return doubly_robust_scores(self.centred, self.predicted)

    def _mean(self, values: Array, among: Array) -> AverageEffect:
        """Of values or rows that depend on the predictions."""
        mean, error = ratio_of_means(self.centred, values * among, among.astype(np.float64))
        return AverageEffect(mean, error * (_OUT_OF_BAG_ERROR if self.is_out_of_bag else 1))

    @cached_property
    def qini(self) -> QiniCurve:
        weights, ties = self.centred.weights, np.unique(-self.predicted, return_inverse=True)[1]
        fraction, gain = (
            np.append(0, np.cumsum(np.bincount(ties, values)))
            for values in (weights, weights * self.scores)
        )
        fraction, gain = fraction / fraction[-1], gain / fraction[-1]
        random_gain = fraction * gain[-1]
        place, lead = ((ends[:-1] + ends[1:])[ties] / 2 for ends in (fraction, gain - random_gain))
        # A row moves the area by its own score, and by pushing later rows along. The mean of either
        # term is the area, and their sum is the row's influence on it.
        influences = (self.scores - gain[-1]) * (0.5 - place) + lead
        error = self._mean(influences, np.ones(len(ties), bool)).standard_error
        area = self.centred.mean(lead)
        return QiniCurve(fraction, gain, random_gain, area, error, self.is_out_of_bag)

    def groups(self, n_groups: int) -> list[EffectGroup]:
        """Of about equal size, from the lowest predicted effect up."""
        numbers = bin_numbers(self.predicted, n_groups)
        return [
            EffectGroup(
                self.centred.mean(among.astype(np.float64)),
                self._mean(self.predicted, among).estimate,
                self._mean(self.scores, among),
            )
            for among in numbers == np.arange(numbers.max() + 1)[:, None]
        ]


def require_causal_forest(model: Any, caller: str) -> None:
    require_kind(model, CausalForest, caller, "a CausalForest")


def judge_effects(
    model: Any, X: Any, y: Any, treatment: Any, sample_weight: Any = None, groups: Any = None
) -> JudgedEffects:
    if y is None:
        raise ValueError("y is None. Pass the outcome of each row of X.")
    X, y, treatment, sample_weight, groups = named_columns(
        model, X, y=y, treatment=treatment, sample_weight=sample_weight, groups=groups
    )
    given, task = read_rows(model, X, sample_weight), model.fitted_.task
    found = read_dataset(task, given.inputs.table, y, sample_weight, None, groups)
    treated = task.read_arms(treatment, len(given), found.used)[1]
    predicted, held_out = model.predict(given.inputs.X), model.oob_prediction_
    is_out_of_bag, rows, seen = (
        is_training_table(given, held_out, predicted),
        given.with_weight(),
        None,
    )
    order, outcomes = rows.rows, found.outcomes.y
    if is_out_of_bag:  # A row that had no weight in fit was in no tree.
        predicted = np.where(np.isnan(held_out), predicted, held_out)
    else:
        records = model.fitted_.training_rows
        seen = recorded_rows(records, rows)
        # The centring forests draw rows by position, so an order of our own makes them repeatable.
        by_row = (
            part[order]
            for part in (found.groups, given.weights, treated, outcomes, predicted)
            if part is not None
        )
        order = order[np.lexsort([*by_row, *record_hashes(records, rows)])]
    centred = model.centred(
        given.inputs.take(order).X,
        outcomes[order],
        given.weights[order],
        treatment=np.where(treated[order], task.treated[0], task.control),
        groups=None if found.groups is None else found.groups[order],
    )
    return JudgedEffects(rows, outcomes[order], predicted[order], centred, is_out_of_bag, seen)


@documented("curve = hb.diagnostics.qini_curve(causal_forest, X, y, treatment=treated)")
def qini_curve(
    model: Any, X: Any, y: Any, *, treatment: Any, sample_weight: Any = None, groups: Any = None
) -> QiniCurve:
    """Measure how well a causal forest picks the rows that gain most from the treatment.

    Pass held-out rows, or the whole training table in its order, which is judged out of bag. The
    gains are doubly robust, so the treatment need not have been given at random.

    Parameters
    ----------
    y : array-like or str
        The outcome of each row.
    groups : array-like or str, optional
        Each row's group, as in `fit`. The standard error allows for a group's rows being alike.
    """
    require_causal_forest(model, "qini_curve")
    judged = judge_effects(model, X, y, treatment, sample_weight, groups)
    if judged.seen:
        warnings.warn(
            f"{judged.seen.describe()}, which flatters the Qini curve. Pass held-out rows, or the "
            "whole training table in its original order, which is judged out of bag.",
            stacklevel=2,
        )
    return judged.qini
